//! The vector layer: a kernel is written once and compiled for each instruction set.
//!
//! A kernel that needs shuffles is a function over [`Simd`], called through `dispatch!`, or a struct that
//! implements [`Kernel`]. A plain loop only needs [`vectorised`]. Either way, everything that the kernel
//! calls must be `#[inline(always)]`, or it is compiled for the baseline instruction set.

mod memory;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::{Add, Div, Mul, Sub};
use std::sync::OnceLock;

pub use memory::{Aligned, prefetch, prefetch_all};

use crate::{Real, Result, refuse};

/// The lanes of the widest vector, for sizing buffers and padding.
pub const MAX_LANES: usize = 16;

/// A vector of `f32`.
pub trait Floats: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> {
    /// `self * factor + addend`
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `minuend - self * factor`
    fn neg_mul_add(self, factor: Self, minuend: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    /// `if self < other { then } else { otherwise }`, lane by lane.
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self;
    /// The sum of the lanes.
    fn sum(self) -> f32;
}

/// A vector of `f64`, with half as many lanes.
pub trait Doubles: Copy {
    /// `self * factor + addend`
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `minuend - self * factor`
    fn neg_mul_add(self, factor: Self, minuend: Self) -> Self;
}

/// A vector of `i32`, with wrapping arithmetic.
pub trait Integers: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    /// An arithmetic shift.
    fn shift_right(self, bits: i32) -> Self;
}

/// Proof that the processor has an instruction set, and the only way to make its vectors.
pub trait Simd: Copy + Send + Sync {
    const LANES: usize;
    type Floats: Floats;
    type Integers: Integers;
    type Doubles: Doubles;

    fn splat(self, value: f32) -> Self::Floats;
    fn splat_double(self, value: f64) -> Self::Doubles;
    fn splat_integer(self, value: i32) -> Self::Integers;
    /// Rounds toward zero.
    fn truncate(self, values: Self::Floats) -> Self::Integers;
    fn to_floats(self, values: Self::Integers) -> Self::Floats;
    fn floats_from_bits(self, bits: Self::Integers) -> Self::Floats;
    fn bits_of(self, values: Self::Floats) -> Self::Integers;
    /// `window[index % LANES]`
    fn permute(self, window: Self::Floats, index: Self::Integers) -> Self::Floats;
    /// The same over the `2 * LANES` values of `low` followed by `high`.
    fn permute_pair(self, low: Self::Floats, high: Self::Floats, index: Self::Integers) -> Self::Floats;

    /// # Safety
    /// `LANES` values at `source` must be readable.
    unsafe fn read(self, source: *const f32) -> Self::Floats;
    /// # Safety
    /// `LANES` values at `target` must be writable.
    unsafe fn write(self, target: *mut f32, values: Self::Floats);
    /// # Safety
    /// `LANES / 2` values at `source` must be readable.
    unsafe fn read_doubles(self, source: *const f64) -> Self::Doubles;
    /// # Safety
    /// `LANES / 2` values at `target` must be writable.
    unsafe fn write_doubles(self, target: *mut f64, values: Self::Doubles);
    /// # Safety
    /// `source[index]` must be readable for every lane.
    unsafe fn gather(self, source: *const f32, index: Self::Integers) -> Self::Floats;

    /// The first `LANES` values of `source`.
    #[inline(always)]
    fn load(self, source: &[f32]) -> Self::Floats {
        // SAFETY: the slicing checks the length.
        unsafe { self.read(source[..Self::LANES].as_ptr()) }
    }

    #[inline(always)]
    fn load_integers(self, source: &[i32]) -> Self::Integers {
        self.bits_of(self.load(bytemuck::cast_slice(source)))
    }

    /// Overwrites the first `LANES` values of `target`.
    #[inline(always)]
    fn store(self, target: &mut [f32], values: Self::Floats) {
        // SAFETY: the slicing checks the length.
        unsafe { self.write(target[..Self::LANES].as_mut_ptr(), values) }
    }

    /// 0, 1, 2, ...
    #[inline(always)]
    fn lane_numbers(self) -> Self::Integers {
        self.load_integers(&std::array::from_fn::<i32, MAX_LANES, _>(|lane| lane as i32))
    }

    /// Transposes the square in the first `LANES` rows, by log2(`LANES`) perfect shuffles.
    #[inline(always)]
    fn transpose(self, rows: &mut [Self::Floats; MAX_LANES]) {
        let half = Self::LANES / 2;
        let zip = |lane: usize| (lane / 2 + lane % 2 * Self::LANES) as i32;
        let first = self.load_integers(&std::array::from_fn::<i32, MAX_LANES, _>(zip));
        let second = first + self.splat_integer(half as i32);
        for _ in 0..Self::LANES.ilog2() {
            let old = *rows;
            for row in 0..half {
                rows[2 * row] = self.permute_pair(old[row], old[row + half], first);
                rows[2 * row + 1] = self.permute_pair(old[row], old[row + half], second);
            }
        }
    }
}

/// Work that is generic over the instruction set. Mark `run` `#[inline(always)]`.
pub trait Kernel {
    type Output;
    fn run<S: Simd>(self, simd: S) -> Self::Output;
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level(pub(crate) Instructions);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Instructions {
    /// Four lanes of plain Rust, which the compiler turns into NEON or SSE2.
    Portable(portable::Portable),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
}

const PORTABLE: Instructions = Instructions::Portable(portable::Portable);

/// `dispatch!(level, |simd| kernel(simd, ...))` compiles the call for each instruction set, and runs it at `level`.
macro_rules! dispatch {
    ($level:expr, |$simd:ident| $call:expr) => {{
        #[cfg(target_arch = "x86_64")]
        struct Here;
        $crate::simd::dispatch!($level, Here, |$simd| $call)
    }};
    ($level:expr, $home:ty, |$simd:ident| $call:expr) => {
        match $level.0 {
            $crate::simd::Instructions::Portable($simd) => $call,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Instructions::Avx2($simd) => $simd.enable::<$home, _>(
                #[inline(always)]
                || $call,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Instructions::Avx512($simd) => $simd.enable::<$home, _>(
                #[inline(always)]
                || $call,
            ),
        }
    };
}
pub(crate) use dispatch;

impl Level {
    /// Every level that this processor has, slowest first.
    pub fn available() -> Vec<Self> {
        let levels = [
            Some(PORTABLE),
            #[cfg(target_arch = "x86_64")]
            x86::has_avx2().then_some(Instructions::Avx2(x86::Avx2)),
            #[cfg(target_arch = "x86_64")]
            x86::has_avx512().then_some(Instructions::Avx512(x86::Avx512)),
        ];
        levels.into_iter().flatten().map(Self).collect()
    }

    /// The level that `RESOLVENT_SIMD` names, or else the fastest.
    pub fn requested() -> Result<Self> {
        let levels = Self::available();
        let Ok(name) = std::env::var("RESOLVENT_SIMD") else {
            return Ok(levels[levels.len() - 1]);
        };
        if let Some(level) = levels.iter().find(|level| level.name() == name) {
            return Ok(*level);
        }
        let names: Vec<_> = levels.iter().map(|level| level.name()).collect();
        refuse!("RESOLVENT_SIMD is `{name}`, but this processor has {}", names.join(", "))
    }

    /// The level that this process uses. A job refuses a bad request before it gets here.
    #[inline]
    pub fn current() -> Self {
        static LEVEL: OnceLock<Level> = OnceLock::new();
        *LEVEL.get_or_init(|| Self::requested().unwrap_or(Self(PORTABLE)))
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Instructions::Portable(_) => "portable",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512(_) => "avx512",
        }
    }

    #[inline(always)]
    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        dispatch!(self, K, |simd| kernel.run(simd))
    }
}

/// Runs plain loops with the compiler free to use the current level:
/// `vectorised(#[inline(always)] || ...)`.
#[inline(always)]
pub fn vectorised<R, F: FnOnce() -> R>(work: F) -> R {
    dispatch!(Level::current(), F, |_simd| work())
}

/// The sum of `term` over equally long slices, in f64 and in an order that vectorises.
#[inline(always)]
pub fn sum_over<T: Real, const N: usize>(slices: [&[T]; N], term: impl Fn([T; N]) -> f64) -> f64 {
    const WIDTH: usize = 2 * MAX_LANES;
    let mut lanes = [0.0; WIDTH];
    let len = slices[0].len();
    let whole = len - len % WIDTH;
    for start in (0..whole).step_by(WIDTH) {
        let chunks: [&[T]; N] = std::array::from_fn(|k| &slices[k][start..][..WIDTH]);
        for (lane, total) in lanes.iter_mut().enumerate() {
            *total += term(std::array::from_fn(|k| chunks[k][lane]));
        }
    }
    let tail: f64 = (whole..len).map(|i| term(std::array::from_fn(|k| slices[k][i]))).sum();
    lanes.iter().sum::<f64>() + tail
}

/// `target[i] = rule(target[i], sources[..][i])`, with no bounds checks left in the loop.
#[inline(always)]
pub fn update<T: Real, const N: usize>(target: &mut [T], sources: [&[T]; N], rule: impl Fn(T, [T; N]) -> T) {
    let sources: [&[T]; N] = std::array::from_fn(|k| &sources[k][..target.len()]);
    for (i, value) in target.iter_mut().enumerate() {
        // SAFETY: every source was just cut to the target's length.
        *value = rule(*value, std::array::from_fn(|k| unsafe { *sources[k].get_unchecked(i) }));
    }
}
