//! Buffers for kernels, and hints that hide the memory's latency.

use std::ops::{Deref, DerefMut};

use super::MAX_LANES;
use crate::Real;

const LINE: usize = 64;
const HUGE_PAGE: usize = 1 << 21;

/// A buffer that starts on a cache line, and only grows.
#[derive(Default)]
pub struct Aligned<T = f32> {
    buffer: Vec<T>,
    start: usize,
}

impl<T: Real> Aligned<T> {
    /// At least `len` zeros, in whole vectors.
    pub fn zeros(len: usize) -> Self {
        let len = len.next_multiple_of(MAX_LANES);
        let mut buffer = vec![T::zero(); len + LINE];
        let start = buffer.as_ptr().align_offset(LINE);
        buffer.truncate(start + len);
        ask_for_huge_pages(bytemuck::cast_slice_mut(&mut buffer));
        Self { buffer, start }
    }

    /// `len` entries. They keep their values unless the buffer has to grow.
    #[inline]
    pub fn room(&mut self, len: usize) -> &mut [T] {
        if self.len() < len {
            // Freed first, so that the two are never held together.
            self.buffer = Vec::new();
            *self = Self::zeros(len);
        }
        &mut self[..len]
    }

    /// `len` zeros.
    pub fn cleared(&mut self, len: usize) -> &mut [T] {
        let room = self.room(len);
        room.fill(T::zero());
        room
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.buffer[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.buffer[self.start..]
    }
}

/// A large buffer spans thousands of ordinary pages, and the processor prefetches across none of their ends.
fn ask_for_huge_pages(bytes: &mut [u8]) {
    let Some(pages) = bytes.get_mut(bytes.as_ptr().align_offset(HUGE_PAGE)..) else { return };
    #[cfg(target_os = "linux")]
    {
        const MADV_HUGEPAGE: i32 = 14;
        unsafe extern "C" {
            fn madvise(address: *mut u8, len: usize, advice: i32) -> i32;
        }
        // SAFETY: the range is ours, and this advice changes no contents. A refusal costs only speed.
        unsafe { madvise(pages.as_mut_ptr(), pages.len() - pages.len() % HUGE_PAGE, MADV_HUGEPAGE) };
    }
    let _ = pages;
}

/// Starts to fetch the cache line at any address, valid or not.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// [`prefetch`] for `len` entries.
#[inline(always)]
pub fn prefetch_all<T>(first: *const T, len: usize) {
    (0..len).step_by(LINE / size_of::<T>()).for_each(|entry| prefetch(first.wrapping_add(entry)));
}
