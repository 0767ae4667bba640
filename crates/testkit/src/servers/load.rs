//! Background writers whose writes show if they are lost, repeated or applied by halves.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use lastwrite_resp::Frame;

use super::{Client, Server, bulk, wait_until};

/// One writer works in each.
const DATABASES: [u32; 2] = [0, 5];
const PIPELINE_LEN: u64 = 8;

/// Write number `n` of a database is a transaction that sets `write:n` and increments `writes`.
pub struct Load {
    writers: [(Arc<Progress>, JoinHandle<io::Result<()>>); DATABASES.len()],
}

#[derive(Default)]
struct Progress {
    acknowledged: AtomicU64,
    must_stop: AtomicBool,
}

/// The number of the last write acknowledged in each database.
pub struct Acknowledged([u64; DATABASES.len()]);

impl Load {
    /// Carries on from the writes that the server holds, and returns once it has made some more.
    pub fn start(server: &Server) -> Self {
        let writers = DATABASES.map(|db| {
            let (client, held) = open(server, db);
            let progress = Arc::new(Progress { acknowledged: held.into(), ..Progress::default() });
            (progress.clone(), thread::spawn(move || write(client, &progress)))
        });
        let load = Self { writers };
        load.wait_for_more();
        load
    }

    #[track_caller]
    pub fn wait_for_more(&self) {
        for (progress, _) in &self.writers {
            let goal = progress.acknowledged.load(SeqCst) + 4 * PIPELINE_LEN;
            wait_until("more writes are acknowledged", || {
                progress.acknowledged.load(SeqCst) >= goal
            });
        }
    }

    /// The server may be dead by now.
    pub fn stop(self) -> Acknowledged {
        Acknowledged(self.writers.map(|(progress, thread)| {
            progress.must_stop.store(true, SeqCst);
            _ = thread.join().unwrap();
            progress.acknowledged.load(SeqCst)
        }))
    }
}

impl Acknowledged {
    pub fn count(&self) -> u64 {
        self.0.iter().sum()
    }

    /// The server must hold each of these writes once. It may hold later ones, but only whole.
    #[track_caller]
    pub fn assert_held_by(&self, server: &Server) {
        for (db, acknowledged) in DATABASES.into_iter().zip(self.0) {
            let (mut client, held) = open(server, db);
            assert!(held >= acknowledged, "db {db} holds {held} of {acknowledged} writes");
            let keys: String = (1..=held + 1).map(|n| format!(" write:{n}")).collect();
            let expected = (1..=held).map(bulk).chain([Frame::Null]).collect();
            let values = client.run(&format!("MGET{keys}"));
            assert!(values == Frame::Array(expected), "db {db} does not hold writes 1 to {held}");
        }
    }
}

/// A client in `db`, and how many writes it finds there.
fn open(server: &Server, db: u32) -> (Client, u64) {
    let mut client = server.client();
    client.run(&format!("SELECT {db}"));
    let held = client.text("GET writes");
    (client, if held.is_empty() { 0 } else { held.parse().unwrap() })
}

/// Writes until told to stop, or until the connection fails or the server steps down.
fn write(mut client: Client, progress: &Progress) -> io::Result<()> {
    while !progress.must_stop.load(SeqCst) {
        let first = progress.acknowledged.load(SeqCst) + 1;
        let numbers = first..first + PIPELINE_LEN;
        let transaction = |n| {
            let set = format!("SET write:{n} {n} EX 100000");
            ["MULTI".to_owned(), set, "INCR writes".to_owned(), "EXEC".to_owned()]
        };
        client.send(&numbers.clone().flat_map(transaction).collect::<Vec<_>>())?;
        for n in numbers {
            let replies = (0..4).map(|_| client.receive()).collect::<io::Result<Vec<_>>>()?;
            if replies.iter().any(|it| matches!(it, Frame::Error(why) if why.contains("READONLY")))
            {
                return Err(io::Error::other("it is a master no more"));
            }
            assert_eq!(replies[3], Frame::Array(vec![super::ok(), Frame::Integer(n as i64)]));
            progress.acknowledged.store(n, SeqCst);
        }
        // Writing flat out would starve the servers of a small machine.
        thread::sleep(std::time::Duration::from_millis(1));
    }
    Ok(())
}
