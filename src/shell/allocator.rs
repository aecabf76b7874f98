//! The shell's allocator.

use std::ffi::{c_int, c_long};

// This links the allocator that the program installs.
extern crate mimalloc;

/// mimalloc keeps freed memory for a second, in which a write frees a few hundred MiB.
const SMALL_LIMIT_BYTES: usize = 512 << 20;
const SHORT_DELAY_MS: c_long = 10;
/// `mi_option_purge_delay` in `mimalloc.h`.
const PURGE_DELAY: c_int = 15;

unsafe extern "C" {
    fn mi_option_set(option: c_int, value: c_long);
}

/// Under a small limit, gives freed memory back sooner, at some cost in speed.
pub(super) fn fit_to(memory_limit: Option<usize>) {
    if memory_limit.is_some_and(|limit| limit <= SMALL_LIMIT_BYTES) {
        // SAFETY: it stores one word, and a thread that reads the old value only frees memory later.
        unsafe { mi_option_set(PURGE_DELAY, SHORT_DELAY_MS) }
    }
}
