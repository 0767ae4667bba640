use crate::aof::{Entry, Manifest};

const FROM_REDIS: &str = "file \"a b.2.base.aof\" seq 2 type b\n\
                          file \"a b.1.incr.aof\" seq 1 type h\n\
                          file c.2.incr.aof seq 2 type i\n";

fn parse(text: &str) -> Manifest {
    Manifest::parse(text.as_bytes()).unwrap()
}

fn entry(name: &str, sequence: u64) -> Entry {
    Entry { name: name.into(), sequence }
}

#[test]
fn a_manifest_is_written_back_as_redis_wrote_it() {
    let manifest = Manifest {
        base: Some(entry("a b.2.base.aof", 2)),
        increments: vec![entry("c.2.incr.aof", 2)],
        history: vec![entry("a b.1.incr.aof", 1)],
    };
    assert_eq!(parse(FROM_REDIS), manifest);
    assert_eq!(manifest.to_bytes(), FROM_REDIS.as_bytes());
}

#[test]
fn awkward_names_come_back() {
    for name in ["it's", "\"", "line\nbreak", "café", "#1"] {
        let manifest = Manifest { base: Some(entry(name, 1)), ..Manifest::default() };
        assert_eq!(Manifest::parse(&manifest.to_bytes()), Ok(manifest));
    }
}

#[test]
fn a_manifest_as_people_save_it_equals_the_clean_one() {
    let messy = "\u{feff}# note\r\n\r\ntype b SEQ 1 file a\r\nfile b seq 1 type i startoffset 7";
    assert_eq!(parse(messy), parse("file a seq 1 type b\nfile b seq 1 type i\n"));
}

#[test]
fn new_files_follow_the_old_and_never_take_a_listed_name() {
    assert_eq!(Manifest::default().next_base("p", true), entry("p.1.base.rdb", 1));
    assert_eq!(parse(FROM_REDIS).next_base("p", false), entry("p.3.base.aof", 3));
    assert_eq!(parse(FROM_REDIS).next_increment("p"), entry("p.3.incr.aof", 3));
    let retired = Manifest { increments: Vec::new(), ..parse(FROM_REDIS) };
    assert_eq!(retired.next_increment("a b"), entry("a b.2.incr.aof", 2));
}

#[test]
fn a_file_in_use_is_never_history() {
    assert_eq!(parse("file a seq 1 type h\nfile a seq 1 type i\n").history, []);
}

#[test]
fn errors_name_the_offset_and_the_cause() {
    for (line, cause) in [
        ("file ../b seq 9 type h", "is not the name of a file in the manifest's own folder"),
        ("file /b seq 9 type i", "is not the name of a file"),
        ("file .. seq 9 type i", "is not the name of a file"),
        ("file \"\" seq 9 type i", "is not the name of a file"),
        ("file b seq 9 type", "not of the form"),
        ("file b seq 0 type i", "not of the form"),
        ("file b seq 9 type x", "not of the form"),
        ("file b seq 8 type i file c seq 9 type i", "not of the form"),
        ("file a seq 9 type i", "\"a\" is listed twice"),
        ("file b seq 9 type b", "a second base"),
        ("file b seq 5 type i", "increment 5 comes after one with the same or a higher number"),
    ] {
        let text = format!("file a seq 1 type b\nfile i seq 5 type i\n{line}\n");
        let complaint = Manifest::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(
            complaint.starts_with("at offset 40: ") && complaint.contains(cause),
            "{complaint}"
        );
    }
    assert!(Manifest::parse(b"# nothing\n").unwrap_err().to_string().contains("lists no base"));
}
