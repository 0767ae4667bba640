//! The allocator of `lastwrite`: mimalloc, with an error in place of an abort or the OOM killer.
//!
//! A run that is known to be too large is refused before it begins. This is for what nothing can
//! foresee, such as a script that writes without end.

#![expect(unsafe_code, reason = "an allocator is an unsafe trait, and `mallopt` a C function")]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

use lastwrite_driver::memory;
use mimalloc::MiMalloc;

/// Each thread looks at the machine's memory whenever it has asked for this much.
const CHECK_BYTES: usize = 32 << 20;

/// For a program to make its `#[global_allocator]`. Out of memory, it says so and exits with 2.
pub struct Guarded;

thread_local! {
    static UNCHECKED: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: Each call goes to mimalloc with its arguments unchanged, and nothing here unwinds.
unsafe impl GlobalAlloc for Guarded {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        guarded(layout.size(), || unsafe { MiMalloc.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        guarded(layout.size(), || unsafe { MiMalloc.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        guarded(size, || unsafe { MiMalloc.realloc(old, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        unsafe { MiMalloc.dealloc(old, layout) }
    }
}

/// Call this before any thread starts. glibc's own allocator serves only a few bytes for each thread,
/// but reserves 64 MiB of address space for each. Under `ulimit -v`, that would leave the runs none.
pub fn share_one_libc_arena() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::c_int;

        const M_ARENA_MAX: c_int = -8;
        // SAFETY: This is glibc's signature, and the function checks both of its integers.
        unsafe extern "C" {
            safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        }
        mallopt(M_ARENA_MAX, 1);
    }
}

#[inline]
fn guarded(size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    UNCHECKED.set(UNCHECKED.get().saturating_add(size));
    if UNCHECKED.get() >= CHECK_BYTES {
        check(size);
    }
    let pointer = allocate();
    if pointer.is_null() {
        give_up(size, "the limit on this process");
    }
    pointer
}

/// The kernel grants memory that it does not have, and kills the process when that is used.
#[cold]
fn check(size: usize) {
    // The look allocates too, though far too little to get here again.
    UNCHECKED.set(0);
    let wanted = size.saturating_add(2 * CHECK_BYTES) as u64;
    if let Some(room) = memory::free().filter(|room| room.bytes < wanted) {
        give_up(size, room.bound);
    }
}

#[cold]
fn give_up(size: usize, bound: &str) -> ! {
    // Neither of these allocates.
    eprintln!(
        "error: out of memory: {bound} leaves no room for {size} more bytes; use less data, or \
         fewer runs at once (RAYON_NUM_THREADS)"
    );
    std::process::exit(2)
}
