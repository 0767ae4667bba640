//! Has another core take the page faults of a load.
//!
//! The kernel clears each page at its first touch, which is up to half of a load's time. So a thread
//! touches pieces of memory and frees them, and the allocator hands those out next.

use std::hint::black_box;
use std::sync::mpsc;
use std::{mem, thread};

/// mimalloc gives a stretch of 32 MiB to small objects only if all of it is free.
const STRETCH_LEN: u64 = 32 << 20;
const PIECE_LEN: usize = 31 << 20;
const PAGE_LEN: usize = 4096;
/// The last stretches of a file get no piece, since it would come too late to be used.
const LEAD: u64 = 2 * STRETCH_LEN;

/// Gives what to call with each offset that the load of a file of `len` bytes reaches.
pub(super) fn pace_by(len: u64) -> impl FnMut(u64) {
    let (wanted, requests) = mpsc::sync_channel(1);
    if len > LEAD {
        // Without the thread, the load takes its faults itself.
        _ = thread::Builder::new().spawn(move || supply(requests));
    }
    let mut next = 0;
    move |offset| {
        if (next..len.saturating_sub(LEAD)).contains(&offset) {
            next += STRETCH_LEN;
            _ = wanted.try_send(());
        }
    }
}

/// Where a file takes no more memory, as an AOF of overwrites, the same two pieces come round again.
fn supply(requests: mpsc::Receiver<()>) -> Option<()> {
    let reserve = || {
        let mut piece = Vec::<u8>::new();
        piece.try_reserve_exact(PIECE_LEN).ok().map(|()| piece)
    };
    let mut upcoming = reserve()?;
    for () in requests {
        // Reserving before freeing keeps us from getting our own piece back.
        let mut piece = mem::replace(&mut upcoming, reserve()?);
        for byte in piece.spare_capacity_mut().iter_mut().step_by(PAGE_LEN) {
            black_box(byte.write(0));
        }
    }
    Some(())
}
