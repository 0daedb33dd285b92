//! The memory allocator. A reading is made on one thread and freed on another, which glibc's is
//! slow at and musl's far slower. C code keeps the system's, since to replace `malloc` can hang
//! the program under a preloaded library.

#![expect(unsafe_code, reason = "jemalloc takes its options only through its C interface")]

use std::ffi::c_char;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// All threads share one arena and cache only small blocks. Otherwise each keeps room for the most
/// that it has ever held.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &c_char = {
    // SAFETY: the pointer is to the first byte of a literal.
    unsafe { &*c"narenas:1,tcache_max:8192".as_ptr() }
};

/// Gives freed pages straight back to the kernel, so the unwritten part of a new buffer takes no
/// memory. Only the server does this, since it makes `parse` take half as long again.
pub fn free_pages_at_once() {
    // SAFETY: the option is an `ssize_t`.
    let written = unsafe { tikv_jemalloc_ctl::raw::write(b"arena.0.dirty_decay_ms\0", 0_isize) };
    if let Err(error) = written {
        tracing::warn!("freed pages are kept for a while: {error}");
    }
}
