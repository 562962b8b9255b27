//! Reading a line at evenly spaced positions, one a lane.
//!
//! The lanes' positions lie close together, so it is enough to load the short window that holds
//! them and permute it, which is four times as fast as a gather. Positions are fixed-point
//! numbers, so they are as exact at the far edge of a large grid as at its middle.

use crate::simd::{Integers, MAX_LANES, Simd};

/// How many vectors hold the window. With `GATHER`, more than two would.
pub const ONE: usize = 1;
pub const TWO: usize = 2;
pub const GATHER: usize = 0;

/// Bits in the fraction of a lane's position: those of an `f32`'s mantissa.
const FRACTION: i32 = 23;

/// A position with 32 bits of fraction.
#[inline(always)]
pub fn fixed(position: f64) -> i64 {
    (position * (1u64 << 32) as f64) as i64
}

/// The lanes' offsets from the lowest of their positions.
#[derive(Clone, Copy)]
pub struct Comb {
    /// The lowest position, from lane 0's. It is below zero if the step is.
    pub lowest: f64,
    pub window: usize,
    fine: [i32; MAX_LANES],
    /// Whole steps, for a gather, whose offsets might overflow `fine`.
    coarse: [i32; MAX_LANES],
}

impl Comb {
    #[inline(always)]
    pub fn new<S: Simd>(step: f64) -> Self {
        let lowest = (step * (S::LANES - 1) as f64).min(0.0);
        let window = match step.abs() {
            ..=1.000_000_001 => ONE,
            ..=1.99 => TWO,
            _ => GATHER,
        };
        let (mut fine, mut coarse) = ([0; MAX_LANES], [0; MAX_LANES]);
        for lane in 0..S::LANES {
            let offset = step * lane as f64 - lowest;
            coarse[lane] = if window == GATHER { offset as i32 } else { 0 };
            fine[lane] = ((offset - f64::from(coarse[lane])) * f64::from(1 << FRACTION) + 0.5) as i32;
        }
        Self { lowest, window, fine, coarse }
    }

    /// For lanes whose lowest position is `position`: the window's start, each lane's index in the
    /// window, and one plus each lane's fraction.
    #[inline(always)]
    pub fn place<S: Simd, const WINDOW: usize>(&self, simd: S, position: i64) -> (isize, S::Integers, S::Floats) {
        let lanes = simd.splat_integer((position as u32 >> (32 - FRACTION)) as i32) + simd.load_integers(&self.fine);
        let mantissa = lanes.and(simd.splat_integer((1 << FRACTION) - 1));
        let fraction = simd.floats_from_bits(mantissa.or(simd.bits_of(simd.splat(1.0))));
        let index = lanes.shift_right(FRACTION);
        let index = if WINDOW == GATHER { index + simd.load_integers(&self.coarse) } else { index };
        ((position >> 32) as isize, index, fraction)
    }
}

/// `(start[index], start[index + 1])`
///
/// # Safety
/// `start` must be readable for `2 * LANES` values, and up to `index + 1`.
#[inline(always)]
pub unsafe fn neighbours<S: Simd, const WINDOW: usize>(
    simd: S,
    start: *const f32,
    index: S::Integers,
) -> (S::Floats, S::Floats) {
    // SAFETY: the caller's promise.
    unsafe {
        match WINDOW {
            ONE => (simd.permute(simd.read(start), index), simd.permute(simd.read(start.add(1)), index)),
            TWO => {
                let (low, high) = (simd.read(start), simd.read(start.add(S::LANES)));
                (simd.permute_pair(low, high, index), simd.permute_pair(low, high, index + simd.splat_integer(1)))
            }
            _ => (simd.gather(start, index), simd.gather(start.add(1), index)),
        }
    }
}
