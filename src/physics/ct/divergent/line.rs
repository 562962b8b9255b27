//! Reading a line of values at one position a lane, and the transpose of that, also as a read.
//!
//! Where the positions lie close together, two vectors hold every value that is wanted, and
//! permuting them is four times as fast as a gather.

use std::ops::Range;

use crate::simd::{Floats, Integers, MAX_LANES, Simd};

/// The zeros at each end of a line that a [`Window`] reads.
pub const PAD: usize = 2 * MAX_LANES;
/// Covers the rounding between a position in a lane and the same one as a scalar.
const SLACK: f32 = 0.05;

/// Whether a window holds positions this far apart, and `taps` values around each.
#[inline(always)]
pub fn is_near<S: Simd>(span: f32, taps: usize) -> bool {
    span + 2.0 * SLACK + taps as i32 as f32 <= (2 * S::LANES) as f32
}

/// The most samples under a triangle of this half-width; at least two.
#[inline(always)]
pub fn taps_under(half_width: f32) -> usize {
    if half_width <= 1.0 {
        2
    } else if half_width <= 1.5 {
        3
    } else {
        (2.0 * half_width).min(1e6).ceil() as usize
    }
}

/// How far below a position to start looking for the first of its taps.
#[inline(always)]
fn lead(taps: usize) -> f32 {
    0.5 * taps as i32 as f32 - 1.0
}

#[inline(always)]
pub fn lanes<S: Simd>(simd: S) -> S::Floats {
    simd.to_floats(simd.lane_numbers())
}

/// Part of a line that has [`PAD`] zeros at each end, and is zero beyond them.
#[derive(Clone, Copy)]
pub struct Window<'a, S: Simd, const NEAR: bool> {
    line: &'a [f32],
    held: [S::Floats; 2],
    shift: S::Integers,
}

impl<'a, S: Simd, const NEAR: bool> Window<'a, S, NEAR> {
    /// Indices count from entry `origin`. With `NEAR` they must be near, from `lowest` up.
    #[inline(always)]
    pub fn new(simd: S, line: &'a [f32], origin: i32, lowest: f32, taps: usize) -> Self {
        if !NEAR {
            return Self { line, held: [simd.splat(0.0); 2], shift: simd.splat_integer(origin) };
        }
        // A window that is moved to stay inside the line holds only zeros, so any index will do.
        #[allow(clippy::manual_clamp, reason = "`clamp` would let a NaN through")]
        let first = (lowest + (origin as f32 - SLACK - lead(taps))).max(0.0).min(1e9);
        // SAFETY: it was just made a number that an `i32` holds.
        let first = (unsafe { first.to_int_unchecked::<i32>() } as usize).min(line.len() - 2 * S::LANES);
        let held = &line[first..][..2 * S::LANES];
        Self {
            line,
            held: [simd.load(held), simd.load(&held[S::LANES..])],
            shift: simd.splat_integer(origin - first as i32),
        }
    }

    #[inline(always)]
    pub fn at(&self, simd: S, index: S::Integers) -> S::Floats {
        let index = index + self.shift;
        if NEAR { simd.permute_pair(self.held[0], self.held[1], index) } else { gather(simd, self.line, index) }
    }
}

/// `values[index]`, with the index held inside them.
#[inline(always)]
pub fn gather<S: Simd>(simd: S, values: &[f32], index: S::Integers) -> S::Floats {
    let last = values.len().checked_sub(1).expect("there are values").min(i32::MAX as usize);
    let index = index.max(simd.splat_integer(0)).min(simd.splat_integer(last as i32));
    // SAFETY: every index is from 0 to the last one.
    unsafe { simd.gather(values.as_ptr(), index) }
}

/// The sum over j of value max(0, 1 - steepness |j - position|), where `entry(j)` gives both.
#[inline(always)]
pub fn triangle<S: Simd>(
    simd: S,
    position: S::Floats,
    taps: usize,
    entry: impl Fn(S::Integers) -> (S::Floats, S::Floats),
) -> S::Floats {
    let (zero, one) = (simd.splat(0.0), simd.splat(1.0));
    let position = if taps == 2 { position } else { position - simd.splat(lead(taps)) };
    let (index, fraction, mut sum) = (simd.truncate(position.floor()), position - position.floor(), zero);
    for tap in 0..taps as i32 {
        let ahead = tap as f32 - lead(taps);
        let distance = match ahead {
            0.0 => fraction,
            1.0.. => simd.splat(ahead) - fraction,
            _ => (simd.splat(ahead) - fraction).abs(),
        };
        let (value, steepness) = entry(index + simd.splat_integer(tap));
        sum = steepness.neg_mul_add(distance, one).max(zero).mul_add(value, sum);
    }
    sum
}

/// Lines of `len` values, `stride` apart. Each starts with a zero, and [`PAD`] + 1 zeros or other
/// values follow it, the first of them a zero.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    pub values: &'a [f32],
    pub stride: usize,
    pub len: usize,
}

impl Lines<'_> {
    /// The sum over lines k of the line's value at `start + k slope`, interpolated linearly, where
    /// the leading zero is at 0. `ends` are the start and the slope of the two outermost lanes.
    #[inline(always)]
    pub fn sum<S: Simd>(&self, simd: S, lines: Range<usize>, rays: [S::Floats; 2], ends: [[f32; 2]; 2]) -> S::Floats {
        let gap = |k: usize| ends[1][0] - ends[0][0] + k as f32 * (ends[1][1] - ends[0][1]);
        let (first, last) = (gap(lines.start), gap(lines.end.saturating_sub(1)));
        if is_near::<S>(first.abs().max(last.abs()), 2) {
            self.march::<S, true>(simd, lines, rays, ends[usize::from(first + last < 0.0)])
        } else {
            self.march::<S, false>(simd, lines, rays, ends[0])
        }
    }

    #[inline(always)]
    fn march<S: Simd, const NEAR: bool>(
        &self,
        simd: S,
        lines: Range<usize>,
        [start, slope]: [S::Floats; 2],
        lowest: [f32; 2],
    ) -> S::Floats {
        let (zero, limit, next) = (simd.splat(0.0), simd.splat((self.len + 1) as f32), simd.splat_integer(1));
        assert!(self.values.len() >= lines.end.saturating_sub(1) * self.stride + self.len + 1 + PAD);
        let fixed = |position: f32| (f64::from(position) * (1u64 << 32) as f64) as i64;
        let (mut low, advance) = (fixed(lowest[0] + lines.start as f32 * lowest[1] - SLACK), fixed(lowest[1]));
        let (mut plane, mut sums) = (simd.splat(lines.start as f32), [zero; 2]);
        for k in lines {
            let position = plane.mul_add(slope, start).max(zero).min(limit);
            let index = simd.truncate(position);
            let (before, after) = if NEAR {
                let first = (low >> 32).clamp(0, self.len as i64 + 1);
                let index = index - simd.splat_integer(first as i32);
                // SAFETY: `first` is at most len + 1, and the assertion leaves two vectors after that.
                let (a, b) = unsafe {
                    let window = self.values.as_ptr().add(k * self.stride + first as usize);
                    (simd.read(window), simd.read(window.add(S::LANES)))
                };
                (simd.permute_pair(a, b, index), simd.permute_pair(a, b, index + next))
            } else {
                let line = &self.values[k * self.stride..];
                (gather(simd, line, index), gather(simd, line, index + next))
            };
            sums = [sums[0] + before, (position - position.floor()).mul_add(after - before, sums[1])];
            (plane, low) = (plane + simd.splat(1.0), low.wrapping_add(advance));
        }
        sums[0] + sums[1]
    }
}
