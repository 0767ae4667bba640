//! Settings in other forms than a redis.conf.

use super::*;

fn read(text: &str) -> Result<Config, String> {
    let config = Config::from_any_form(text.as_bytes(), "in".as_ref(), |_| unreachable!());
    config.map_err(|error| error.to_string())
}

#[test]
fn every_form_gives_what_the_file_gives() {
    let expected = read("appendonly yes\nsave 20 1\nrequirepass 'a \"b'").unwrap();
    assert!(expected.appendonly);
    for text in [
        "appendonly\nyes\nmasterauth\n\nsave\n20 1\nrequirepass\na \"b\n",
        "\u{feff}appendonly\r\nyes\r\nsave\r\n20 1\r\nrequirepass\r\na \"b\r\nlogfile\r\n\r\n\r\n",
        "127.0.0.1:6379> config get *\n 1) \"appendonly\"\n 2) \"yes\"\n 3) \"save\"\n 4) \"20 1\"\n\
         5) \"requirepass\"\n10) \"a \\\"b\"\n127.0.0.1:6379> ",
        "1# \"appendonly\" => \"yes\"\n2# \"save\" => \"20 1\"\n3# \"requirepass\" => \"a \\\"b\"",
        r#""appendonly","yes","replicaof","","save","20 1","requirepass","a \"b""#,
        r#"{"appendonly":"yes","save":"20 1","requirepass":"a \"b"}"#,
        "redis-server --appendonly yes --save 20 1 --requirepass 'a \"b'",
        "--appendonly yes\n--save '20 1'\n--requirepass 'a \"b'",
        "$ docker run --name my-server redis redis-server \\\n --appendonly yes --save 20 1 \\\n\
         --requirepass 'a \"b'",
        r#"["valkey-server", "--appendonly", "yes", "--save", "20 1", "--requirepass", "a \"b"]"#,
    ] {
        assert!(read(text).unwrap() == expected, "{text}");
    }
}

#[test]
fn an_empty_save_turns_snapshots_off_in_every_form() {
    for text in ["save\n\n", "1) \"save\"\n2) \"\"", "redis-server --save ''", "save\n"] {
        assert_eq!(read(text).unwrap().save, [], "{text}");
    }
}

#[test]
fn a_form_that_is_cut_off_or_names_a_file_is_refused_without_its_words() {
    for (text, cause) in [
        ("requirepass\nhunter2\nappendonly", "line 3: '...': expected a directive and its value"),
        ("requirepass\nhunter2\nappendonyl\nyes", "line 3: '...': unknown directive 'appendonyl'"),
        ("redis-server /etc/redis.conf --requirepass hunter2", "write --include before it"),
        ("docker run redis --requirepass hunter2", "must name redis-server"),
        ("redis-server --requirepass hunter2 hunter2", "wrong number of arguments"),
        ("appendonly \nyes\n\nsave\n1\n", "line 3: '...': expected a directive and its value"),
        ("NOAUTH Authentication required.", "an error that the server gave"),
        ("redis-server --requirepass=hunter2 --port 1", "not --name=value"),
        ("[]", "no directive"),
    ] {
        let refusal = read(text).unwrap_err();
        assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{refusal}");
    }
}

#[test]
fn the_last_word_on_cluster_mode_counts() {
    assert!(read("cluster-enabled yes").unwrap().is_sharded());
    assert!(!read("cluster-enabled yes\ncluster-enabled no").unwrap().is_sharded());
    assert!(read("cluster-enabled maybe").is_err());
}

#[test]
fn the_settings_of_a_configuration_make_it_again_and_hold_no_secret() {
    let text = "save 1 2\nsave 3 4\nrepl-rdb-channel no\nappendfsync everysec\nhz 20";
    let config = read(&format!("{text}\nprimaryauth hunter2\nnew-key hunter2\ndir /x")).unwrap();
    let mut again = Config::of_redis();
    config.settings(true).iter().for_each(|(name, value)| again.set_line(name, value).unwrap());
    assert!(again == read(text).unwrap() && again.is_given("appendfsync"));
    assert_eq!((config.settings(true).len(), config.settings(false).len()), (4, 2));
}
