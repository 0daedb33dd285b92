//! The memory allocator. A reading is made on one thread and freed on another, which glibc's is
//! slow at and musl's far slower.

use std::ffi::c_char;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// One pool for all threads, which gives freed pages back at once. Otherwise each thread keeps
/// room for the most that it has ever held. Large blocks are not reused from a thread's cache, so
/// the unwritten part of each connection's 16 KB buffer takes no memory.
#[expect(unsafe_code, reason = "jemalloc finds its options under this name, as a C string")]
#[unsafe(export_name = "malloc_conf")]
static OPTIONS: &c_char = {
    // SAFETY: the pointer is to the first byte of a literal.
    unsafe { &*c"narenas:1,dirty_decay_ms:0,tcache_max:8192".as_ptr() }
};
