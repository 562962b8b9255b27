//! A stack of pictures in single precision.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut, Range};

use crate::parallel::threads;
use crate::simd::{self, MAX_LANES};

/// Entries before and after a tensor's own that may be read, so that a row's ends need no branch.
pub(super) const GUARD: usize = 2 * MAX_LANES;

thread_local! {
    /// Memory of dropped tensors. A step asks for the same sizes as the last one, and fresh pages
    /// from the system would cost as much as the arithmetic on them.
    static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// Values as (channel, row, column), which is also how a `Field` holds them.
pub struct Tensor {
    shape: [usize; 3],
    memory: Vec<f32>,
    /// Where the values lie in `memory`: past the guard, on a cache line.
    span: Range<usize>,
}

impl Tensor {
    /// A tensor that holds whatever its memory last did, for a caller that overwrites it all.
    pub(super) fn stale(shape: [usize; 3]) -> Self {
        let len = shape.iter().product::<usize>();
        let needed = len + 2 * GUARD + MAX_LANES;
        let spare = SPARE.with_borrow_mut(|spare| {
            spare.iter().rposition(|memory| memory.len() == needed).map(|index| spare.remove(index))
        });
        let memory = spare.unwrap_or_else(|| vec![0.0; needed]);
        let start = GUARD + memory.as_ptr().align_offset(4 * MAX_LANES) % MAX_LANES;
        Self { shape, memory, span: start..start + len }
    }

    pub fn filled(shape: [usize; 3], value: f32) -> Self {
        let mut tensor = Self::stale(shape);
        tensor.fill(value);
        tensor
    }

    /// Panics unless there are enough values.
    pub fn collect(shape: [usize; 3], values: impl IntoIterator<Item = f32>) -> Self {
        let mut tensor = Self::stale(shape);
        let written = tensor.iter_mut().zip(values).map(|(entry, value)| *entry = value).count();
        assert_eq!(written, tensor.len(), "the values fill the shape");
        tensor
    }

    /// `rule` of the entries of equally shaped tensors.
    #[inline]
    pub fn map<const N: usize>(sources: [&Self; N], rule: impl Fn([f32; N]) -> f32 + Sync + Copy) -> Self {
        Self::stale(sources[0].shape).updated(sources, move |_, entries| rule(entries))
    }

    /// `self[i] = rule(self[i], others[..][i])`
    #[inline]
    pub fn updated<const N: usize>(
        mut self,
        others: [&Self; N],
        rule: impl Fn(f32, [f32; N]) -> f32 + Sync + Copy,
    ) -> Self {
        let others = others.map(|other| &**other);
        threads::each_chunk(&mut self, |start, chunk| {
            simd::vectorised(
                #[inline(always)]
                move || simd::update(chunk, others.map(|other| &other[start..]), rule),
            );
        });
        self
    }

    pub fn scaled(self, factor: f64) -> Self {
        let factor = factor as f32;
        self.updated([], move |value, []| factor * value)
    }

    /// `self + factor * other`
    pub fn plus(self, factor: f64, other: &Self) -> Self {
        let factor = factor as f32;
        self.updated([other], move |value, [other]| value + factor * other)
    }

    pub fn dot(&self, other: &Self) -> f64 {
        sum([self, other], |[a, b]| a * b)
    }

    pub fn root_mean_square(&self) -> f64 {
        (self.dot(self) / self.len() as f64).sqrt()
    }

    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }

    pub fn plane_len(&self) -> usize {
        self.shape[1] * self.shape[2]
    }

    pub fn planes(&self) -> std::slice::Chunks<'_, f32> {
        self.chunks(self.plane_len())
    }

    pub fn planes_mut(&mut self) -> std::slice::ChunksMut<'_, f32> {
        let len = self.plane_len();
        self.chunks_mut(len)
    }

    /// The values, with [`GUARD`] meaningless entries at each end.
    pub(super) fn guarded(&self) -> &[f32] {
        &self.memory[self.span.start - GUARD..self.span.end + GUARD]
    }
}

/// The sum of `term` over equally long slices.
#[inline]
pub(super) fn sum<const N: usize>(slices: [&[f32]; N], term: impl Fn([f32; N]) -> f32 + Copy) -> f64 {
    simd::vectorised(
        #[inline(always)]
        move || {
            simd::sum_over(
                slices,
                #[inline(always)]
                move |entries| term(entries).into(),
            )
        },
    )
}

impl Deref for Tensor {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.memory[self.span.clone()]
    }
}

impl DerefMut for Tensor {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.memory[self.span.clone()]
    }
}

impl Clone for Tensor {
    fn clone(&self) -> Self {
        let mut copy = Self::stale(self.shape);
        copy.copy_from_slice(self);
        copy
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        let memory = std::mem::take(&mut self.memory);
        // At the end of a thread the list may be gone already, and the memory is simply freed.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(memory));
    }
}
