//! Redis's own tools and configuration, used on Lastwrite.

use std::fs;
use std::path::Path;
use std::process::Command;

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::{Lastwrite, Redis};
use lastwrite_testkit::servers::{Folder, Load, Server, bulk, redis_tool};

use super::types::fill;

/// What a tool printed. It must succeed.
#[track_caller]
fn output(tool: &mut Command) -> String {
    let output = tool.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{tool:?}: {text}");
    text
}

fn aimed_at(server: &Server, tool: &str, args: &str) -> Command {
    let mut command = redis_tool(tool);
    command.args(["-h", "127.0.0.1", "-p", &server.port.to_string()]).args(args.split(' '));
    command
}

#[test]
#[ignore = "needs Redis"]
fn the_installed_redis_is_the_release_we_match() {
    assert_eq!(Server::start(Redis, "").info("redis_version"), "7.2.11");
}

#[test]
#[ignore = "needs Redis"]
fn redis_check_rdb_accepts_a_background_save() {
    let server = Server::start(Lastwrite, "");
    server.populate();
    server.run("BGSAVE");
    server.wait_for_info("rdb_changes_since_last_save", "0");
    let folder = server.kill();
    let report = output(redis_tool("redis-check-rdb").arg(folder.file("dump.rdb").0));
    for line in ["Checksum OK", "RDB looks OK", " 30 keys read", " 3 expires"] {
        assert!(report.contains(line), "{report}");
    }
}

#[test]
#[ignore = "needs Redis"]
fn redis_check_aof_accepts_either_base() {
    for preamble in ["yes", "no"] {
        let flags = format!("--appendonly yes --aof-use-rdb-preamble {preamble}");
        let server = Server::start(Lastwrite, &format!("{flags} --aof-timestamp-enabled yes"));
        server.populate();
        let load = Load::start(&server);
        server.rewrite_aof();
        load.wait_for_more();
        load.stop();
        let folder = server.terminate();
        let report = output(redis_tool("redis-check-aof").arg(folder.file(".manifest").0));
        assert!(report.contains("All AOF files and manifest are valid"), "{report}");
    }
}

#[test]
#[ignore = "needs Redis"]
fn redis_cli_fetches_an_rdb_with_sync() {
    for diskless in ["yes", "no"] {
        let server = Server::start(Lastwrite, &format!("--repl-diskless-sync {diskless}"));
        server.populate();
        let folder = Folder::new();
        output(aimed_at(&server, "redis-cli", "--rdb dump.rdb").current_dir(folder.path()));
        assert_eq!(Server::start_in(&folder, Redis, "").contents(), server.contents());
    }
}

#[test]
#[ignore = "needs Redis"]
fn redis_cli_runs_commands() {
    let server = Server::start(Lastwrite, "");
    let cli = |args| output(&mut aimed_at(&server, "redis-cli", args));
    assert_eq!(cli("SET greeting hello"), "OK\n");
    assert_eq!(cli("-3 GET greeting"), "hello\n");
    assert_eq!(cli("-n 2 -r 2 INCR visits"), "1\n2\n");
    assert_eq!(cli("-n 2 --scan"), "visits\n");

    let script = server.folder.path().join("script");
    fs::write(&script, "SET a 1\r\nINCR a\r\n").unwrap();
    let report =
        output(aimed_at(&server, "redis-cli", "--pipe").stdin(fs::File::open(script).unwrap()));
    assert!(report.contains("errors: 0, replies: 2"), "{report}");
}

#[test]
#[ignore = "needs Redis"]
fn redis_benchmark_runs_without_a_warning() {
    let server = Server::start(Lastwrite, "");
    let args = "-t set,get,incr -n 2000 -c 10 -P 4 --csv";
    let report = output(&mut aimed_at(&server, "redis-benchmark", args));
    let rows: Vec<_> = report.lines().filter_map(|line| line.split(',').next()).collect();
    assert_eq!(rows, [r#""test""#, r#""SET""#, r#""GET""#, r#""INCR""#]);
    assert_eq!(server.run("GET counter:__rand_int__"), bulk(2000));
}

#[test]
#[ignore = "needs Redis"]
fn the_default_suite_of_redis_benchmark_runs() {
    let rows = [Lastwrite, Redis].map(|program| {
        let server = Server::start(program, "");
        let report = output(&mut aimed_at(&server, "redis-benchmark", "-n 300 -c 5 --csv"));
        report
            .lines()
            .filter_map(|line| line.split(',').next())
            .map(str::to_owned)
            .collect::<Vec<_>>()
    });
    assert_eq!(rows[0], rows[1]);
}

#[test]
#[ignore = "needs Redis"]
fn redis_cli_surveys_every_type() {
    let servers = [Lastwrite, Redis].map(|program| Server::start(program, ""));
    servers.iter().for_each(|server| fill(server, "a"));
    let lines = |server, option, wanted: fn(&str) -> bool| {
        let report = output(&mut aimed_at(server, "redis-cli", option));
        let mut lines: Vec<_> = report.lines().filter(|it| wanted(it)).map(str::to_owned).collect();
        lines.sort();
        lines
    };
    let [ours, theirs] = servers.each_ref().map(|server| {
        let biggest = lines(server, "--bigkeys", |line| line.starts_with("Biggest"));
        (lines(server, "--scan", |_| true), biggest)
    });
    assert_eq!(ours, theirs);
    let heaviest = lines(&servers[0], "--memkeys", |line| line.starts_with("Biggest"));
    assert_eq!((heaviest.len(), ours.1.len()), (6, 6), "{heaviest:?}");
    assert_eq!(heaviest.iter().filter(|line| line.contains(":many")).count(), 4, "{heaviest:?}");
}

#[test]
#[ignore = "needs redis-py"]
fn redis_py_works_over_both_protocols() {
    let python = std::env::var_os("REDIS_PY_PYTHON")
        .expect("set REDIS_PY_PYTHON to a Python that has the package 'redis'");
    let server = Server::start(Lastwrite, "");
    output(Command::new(python).args(["tests/interop/redis_py.py", &server.port.to_string()]));
}

#[test]
#[ignore = "needs Redis"]
fn the_stock_configuration_loads_with_one_warning() {
    let program = redis_tool("redis-server");
    let stock = Path::new(program.get_program()).with_file_name("../etc/redis.conf");
    let folder = Folder::new();
    fs::copy(&stock, folder.path().join("redis.conf"))
        .unwrap_or_else(|error| panic!("cannot read {}: {error}", stock.display()));

    let log = Server::start_in(&folder, Lastwrite, "redis.conf --pidfile redis.pid").log();
    let warnings: Vec<_> = log.lines().filter(|line| line.contains(" # ")).collect();
    assert_eq!(warnings.len(), 1, "{log}");
    assert!(
        warnings[0].contains("activerehashing") && !warnings[0].contains("appendonly"),
        "{log}"
    );
}

#[test]
#[ignore = "needs Redis"]
fn every_directive_has_the_default_that_redis_gives_it() {
    let folder = Folder::new();
    let [ours, theirs] = [Lastwrite, Redis].map(|program| {
        let server = Server::start_in(&folder, program, "");
        let mut client = server.client();
        client.run("HELLO 3");
        let Frame::Map(mut settings) = client.run("CONFIG GET *") else { panic!("not a map") };
        settings.retain(|(name, _)| *name != bulk("port"));
        settings
    });
    for setting in ours.iter().chain(&theirs) {
        assert!(ours.contains(setting) && theirs.contains(setting), "{setting:?}");
    }
    assert_eq!(ours.len(), 194);
}
