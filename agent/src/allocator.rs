//! musl's allocator maps and unmaps pages dozens of times a tick, and dlmalloc keeps what a large
//! block has left behind. So small blocks come from dlmalloc, and large ones from musl.

use std::alloc::{GlobalAlloc, Layout, System};

use dlmalloc::GlobalDlmalloc;

const LARGE_BYTES: usize = 64 << 10;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

struct BySize;

fn allocator_for(layout: Layout) -> &'static dyn GlobalAlloc {
    if layout.size() < LARGE_BYTES { &GlobalDlmalloc } else { &System }
}

#[expect(unsafe_code, reason = "there is no safe way to be an allocator")]
// SAFETY: a block is freed with the layout that it was made with, and so by the allocator that made it.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { allocator_for(layout).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { allocator_for(layout).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { allocator_for(layout).dealloc(block, layout) }
    }
}
