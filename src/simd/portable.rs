//! Four lanes of plain Rust, for processors with no level of their own.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Sub};

use super::{Doubles, Floats, Integers, Simd};

const LANES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Portable;

#[derive(Clone, Copy)]
pub struct Lanes<T>([T; LANES]);

/// Methods that apply a scalar expression to each lane.
macro_rules! lanewise {
    ($($name:ident($first:ident $(, $other:ident)*) = $lane:expr;)+) => {$(
        #[inline(always)]
        fn $name(self $(, $other: Self)*) -> Self {
            Self(from_fn(|lane| {
                let $first = self.0[lane];
                $(let $other = $other.0[lane];)*
                $lane
            }))
        }
    )+};
}

macro_rules! operators {
    ($scalar:ty: $($operator:ident $name:ident = $lane:expr;)+) => {$(
        impl $operator for Lanes<$scalar> {
            type Output = Self;
            lanewise! { $name(a, b) = $lane(a, b); }
        }
    )+};
}

operators! { f32: Add add = f32::add; Sub sub = f32::sub; Mul mul = f32::mul; Div div = f32::div; }
operators! { i32: Add add = i32::wrapping_add; Sub sub = i32::wrapping_sub; Mul mul = i32::wrapping_mul; }

impl Floats for Lanes<f32> {
    lanewise! {
        mul_add(a, b, c) = a * b + c;
        neg_mul_add(a, b, c) = c - a * b;
        min(a, b) = if a < b { a } else { b };
        max(a, b) = if a > b { a } else { b };
        abs(a) = a.abs();
        sqrt(a) = a.sqrt();
        floor(a) = a.floor();
        if_less(a, b, then, otherwise) = if a < b { then } else { otherwise };
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        self.0.iter().sum()
    }
}

impl Integers for Lanes<i32> {
    lanewise! {
        and(a, b) = a & b;
        or(a, b) = a | b;
        min(a, b) = a.min(b);
        max(a, b) = a.max(b);
    }

    #[inline(always)]
    fn shift_right(self, bits: i32) -> Self {
        Self(self.0.map(|value| value >> bits))
    }
}

impl Doubles for [f64; 2] {
    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        let fused = |i: usize| self[i].mul_add(factor[i], addend[i]);
        std::array::from_fn(|i| if cfg!(target_arch = "aarch64") { fused(i) } else { self[i] * factor[i] + addend[i] })
    }

    #[inline(always)]
    fn neg_mul_add(self, factor: Self, minuend: Self) -> Self {
        [-self[0], -self[1]].mul_add(factor, minuend)
    }
}

impl Simd for Portable {
    const LANES: usize = LANES;
    type Floats = Lanes<f32>;
    type Integers = Lanes<i32>;
    type Doubles = [f64; 2];

    #[inline(always)]
    fn splat_double(self, value: f64) -> [f64; 2] {
        [value; 2]
    }

    #[inline(always)]
    unsafe fn read_doubles(self, source: *const f64) -> [f64; 2] {
        // SAFETY: the caller vouches for the pointer.
        unsafe { source.cast::<[f64; 2]>().read() }
    }

    #[inline(always)]
    unsafe fn write_doubles(self, target: *mut f64, values: [f64; 2]) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { target.cast::<[f64; 2]>().write(values) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Lanes<f32> {
        Lanes([value; LANES])
    }

    #[inline(always)]
    fn splat_integer(self, value: i32) -> Lanes<i32> {
        Lanes([value; LANES])
    }

    #[inline(always)]
    fn truncate(self, values: Lanes<f32>) -> Lanes<i32> {
        Lanes(values.0.map(|value| value as i32))
    }

    #[inline(always)]
    fn to_floats(self, values: Lanes<i32>) -> Lanes<f32> {
        Lanes(values.0.map(|value| value as f32))
    }

    #[inline(always)]
    fn floats_from_bits(self, bits: Lanes<i32>) -> Lanes<f32> {
        Lanes(bytemuck::cast(bits.0))
    }

    #[inline(always)]
    fn bits_of(self, values: Lanes<f32>) -> Lanes<i32> {
        Lanes(bytemuck::cast(values.0))
    }

    #[inline(always)]
    fn permute(self, window: Lanes<f32>, index: Lanes<i32>) -> Lanes<f32> {
        Lanes(index.0.map(|i| window.0[i as usize % LANES]))
    }

    #[inline(always)]
    fn permute_pair(self, low: Lanes<f32>, high: Lanes<f32>, index: Lanes<i32>) -> Lanes<f32> {
        let window = [low.0, high.0];
        Lanes(index.0.map(|i| window.as_flattened()[i as usize % (2 * LANES)]))
    }

    #[inline(always)]
    unsafe fn read(self, source: *const f32) -> Lanes<f32> {
        // SAFETY: the caller's promise.
        Lanes(unsafe { source.cast::<[f32; LANES]>().read() })
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32, values: Lanes<f32>) {
        // SAFETY: the caller's promise.
        unsafe { target.cast::<[f32; LANES]>().write(values.0) }
    }

    #[inline(always)]
    unsafe fn gather(self, source: *const f32, index: Lanes<i32>) -> Lanes<f32> {
        // SAFETY: the caller's promise.
        Lanes(index.0.map(|i| unsafe { *source.offset(i as isize) }))
    }
}
