//! A prediction keeps about as many keys under `maxmemory` as Redis does.

use std::time::Duration;

use lastwrite::Scenario;
use lastwrite_resp::Frame;
use lastwrite_testkit::servers::{Program, Server};
use rayon::prelude::*;

const LIMIT: &str = "4mb";
const BATCHES: u32 = 130;

struct Shape {
    /// Lua that makes the key `k`.
    make: &'static str,
    keys_in_a_batch: u32,
    policy: &'static str,
    /// How many keys Redis 7.2.11 with jemalloc is left with.
    kept: i64,
    tolerance_percent: i64,
}

const fn shape(keys_in_a_batch: u32, kept: i64, make: &'static str) -> Shape {
    Shape { make, keys_in_a_batch, policy: "allkeys-lru", kept, tolerance_percent: 3 }
}

const SHAPES: &[Shape] = &[
    shape(400, 37_420, "redis.call('set',k,('v'):rep(16))"),
    shape(200, 15_585, "redis.call('set',k,('v'):rep(100),'ex',1000)"),
    shape(30, 2412, "redis.call('set',k,('v'):rep(1024))"),
    shape(600, 48_770, "redis.call('incr',k)"),
    // Redis shares small integers unless each key needs its own idle time.
    Shape { policy: "allkeys-random", ..shape(600, 68_283, "redis.call('incr',k)") },
    shape(80, 8484, "for f=1,10 do redis.call('hset',k,'field'..f,('v'):rep(20)) end"),
    shape(4, 386, "for f=1,50 do redis.call('hset',k,'field'..f,('v'):rep(100)) end"),
    shape(1, 101, "for f=1,300 do redis.call('rpush',k,('v'):rep(100)) end"),
    shape(120, 12_576, "for f=1,40 do redis.call('sadd',k,f*1000) end"),
    // Redis is still moving each of these sets to a larger table, and holds both.
    Shape {
        tolerance_percent: 17,
        ..shape(3, 258, "for f=1,300 do redis.call('sadd',k,'member:'..f) end")
    },
    shape(70, 8472, "for f=1,20 do redis.call('zadd',k,f*1.5,'member:'..f) end"),
    shape(2, 162, "for f=1,200 do redis.call('zadd',k,f,'member:'..f) end"),
    shape(2, 257, "for f=1,200 do redis.call('xadd',k,f..'-0','field',('v'):rep(50)) end"),
];

impl Shape {
    fn script(&self) -> String {
        let Self { make, keys_in_a_batch, .. } = self;
        format!("for i=1,{keys_in_a_batch} do local k='key:'..(ARGV[1]*1000+i) {make} end")
    }

    fn assert_kept(&self, keys: i64, tolerance_percent: i64) {
        let Self { make, kept, .. } = self;
        assert!((keys - kept).abs() * 100 <= kept * tolerance_percent, "{keys} of {make}");
    }
}

#[test]
fn a_prediction_keeps_about_as_many_keys_as_redis() {
    SHAPES.par_iter().for_each(|shape| {
        let (script, policy) = (shape.script(), shape.policy);
        let step = |batch| {
            let at = 100 + 10 * batch;
            format!(r#"{{ at = "{at}ms", on = "a", send = "EVAL \"{script}\" 0 {batch}" }},"#)
        };
        let steps: String = (0..BATCHES).map(step).collect();
        // A step tells its reply only when that is not the expected one.
        let text = format!(
            r#"format = 1
            duration = "3s"
            steps = [{steps} {{ at = "3s", on = "a", send = "DBSIZE", reply = -1 }}]
            config = {{ maxmemory = "{LIMIT}", maxmemory-policy = "{policy}" }}
            nodes.a = {{}}"#
        );
        let outcome = Scenario::from_toml("shape", &text).unwrap().run().unwrap();
        let failure = outcome.failed_expectations().find(|it| it.contains("DBSIZE")).unwrap();
        let mut numbers = failure.rsplit(|c: char| !c.is_ascii_digit());
        let keys = numbers.find_map(|number| number.parse().ok()).unwrap();
        shape.assert_kept(keys, shape.tolerance_percent);
    });
}

mod interop {
    use super::*;

    #[test]
    #[ignore = "needs Redis"]
    fn redis_keeps_as_many_keys_as_recorded() {
        for shape in SHAPES {
            // On a busy machine, a time limit on eviction could leave Redis behind.
            let limit = format!("--maxmemory {LIMIT} --maxmemory-eviction-tenacity 100");
            let flags = format!("{limit} --maxmemory-policy {}", shape.policy);
            let server = Server::start(Program::Redis, &flags);
            let (mut client, script) = (server.client(), shape.script());
            for batch in 0..BATCHES {
                client.call_with(&[b"EVAL", script.as_bytes(), b"0", batch.to_string().as_bytes()]);
                // Redis goes on evicting between commands.
                std::thread::sleep(Duration::from_millis(5));
            }
            let Frame::Integer(keys) = client.run("DBSIZE") else { panic!("DBSIZE gives a count") };
            shape.assert_kept(keys, 2);
        }
    }
}
