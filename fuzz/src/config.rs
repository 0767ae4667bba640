//! `redis.conf` and `sentinel.conf`.

use std::io;
use std::path::Path;

use lastwrite_config::Config;
use lastwrite_resp::quote;

pub fn seeds() -> Vec<Vec<u8>> {
    let lines = settings(&Config::default()).into_iter();
    let lines = lines.map(|(name, value)| format!("{name} {}\n", quote(&value)).into_bytes());
    let others = [
        "\u{feff}# note\r\nSLAVEOF\t'a b' 7000\r\nsave 9 1\nsave 60 2\nmaxmemory 1GB\ninclude other",
        "appendonly yes\nlossless yes\nlossless-members a:1 b:1 [::1]:2\nlossless-self a:1\n",
        "client-output-buffer-limit slave 1mb 2k 3\nuser default on nopass ~* +@all\n",
        "sentinel monitor m 127.0.0.1 7000 2\nsentinel down-after-milliseconds m 1000\n\
         sentinel auth-pass m x\nsentinel known-replica m 127.0.0.1 7001\n\
         sentinel current-epoch 3\nsentinel leader-epoch m 3\nsentinel config-epoch m 2\n\
         sentinel rename-command m CONFIG c\nsentinel announce-port 9\n\
         sentinel myid aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\n\
         sentinel known-sentinel m ::1 7002 bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb\n",
    ];
    lines.chain(others.map(Vec::from)).collect()
}

pub fn check(input: &[u8]) {
    let origin = Path::new("redis.conf");
    let read = |path: &Path| match path.to_str() {
        Some("other") => Ok(b"hz 20\n".to_vec()),
        Some("itself") => Ok(input.to_vec()),
        _ => Err(io::ErrorKind::NotFound.into()),
    };
    _ = Config::default().load_leniently(input, origin, read).map_err(|error| error.to_string());
    for fresh in [Config::default, Config::for_sentinel] {
        let (mut config, mut again) = (fresh(), fresh());
        match config.load(input, origin, read) {
            Err(error) => assert!(!error.to_string().contains('\x1b')),
            Ok(()) => {
                // What `CONFIG REWRITE` leaves must start the same server.
                again.load(&config.rewrite(input), origin, read).unwrap();
                assert!(settings(&config) == settings(&again));
            }
        }
    }
}

fn settings(config: &Config) -> Vec<(String, Vec<u8>)> {
    config.get([&b"*"[..]].into_iter())
}
