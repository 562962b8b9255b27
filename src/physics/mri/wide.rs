//! Sixteen complex numbers side by side: the unit that every MRI kernel works on.

use std::ops::{Add, Mul, Sub};

use num_complex::Complex32;

use crate::simd::{Floats, MAX_LANES, Simd};

pub const WIDTH: usize = MAX_LANES;

/// The real parts, then the imaginary parts. Narrower vectors take it in several goes.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Wide(pub [[f32; WIDTH]; 2]);

impl Wide {
    pub fn get(&self, lane: usize) -> Complex32 {
        Complex32::new(self.0[0][lane], self.0[1][lane])
    }

    pub fn set(&mut self, lane: usize, value: Complex32) {
        (self.0[0][lane], self.0[1][lane]) = (value.re, value.im);
    }

    /// The vector that starts at `lane`.
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S, lane: usize) -> Vector<S::Floats> {
        Vector { re: simd.load(&self.0[0][lane..]), im: simd.load(&self.0[1][lane..]) }
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, simd: S, lane: usize, value: Vector<S::Floats>) {
        simd.store(&mut self.0[0][lane..], value.re);
        simd.store(&mut self.0[1][lane..], value.im);
    }
}

/// The first lane of each vector in a [`Wide`].
#[inline(always)]
pub fn lanes<S: Simd>() -> impl Iterator<Item = usize> {
    (0..WIDTH / S::LANES).map(|part| part * S::LANES)
}

/// Complex numbers in registers.
#[derive(Clone, Copy)]
pub struct Vector<F> {
    pub re: F,
    pub im: F,
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: Complex32) -> Vector<S::Floats> {
    Vector { re: simd.splat(value.re), im: simd.splat(value.im) }
}

impl<F: Floats> Vector<F> {
    #[inline(always)]
    pub fn scaled(self, factor: F) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }

    /// `self + factor other`, for a real factor.
    #[inline(always)]
    pub fn plus_scaled(self, factor: F, other: Self) -> Self {
        Self { re: factor.mul_add(other.re, self.re), im: factor.mul_add(other.im, self.im) }
    }

    /// `self + a b`
    #[inline(always)]
    pub fn plus_product(self, a: Self, b: Self) -> Self {
        Self {
            re: a.im.neg_mul_add(b.im, a.re.mul_add(b.re, self.re)),
            im: a.im.mul_add(b.re, a.re.mul_add(b.im, self.im)),
        }
    }

    /// `self + conj(a) b`
    #[inline(always)]
    pub fn plus_conjugate_product(self, a: Self, b: Self) -> Self {
        Self {
            re: a.im.mul_add(b.im, a.re.mul_add(b.re, self.re)),
            im: a.im.neg_mul_add(b.re, a.re.mul_add(b.im, self.im)),
        }
    }

    /// `[self - i other, self + i other]`
    #[inline(always)]
    pub fn minus_and_plus_i(self, other: Self) -> [Self; 2] {
        [
            Self { re: self.re + other.im, im: self.im - other.re },
            Self { re: self.re - other.im, im: self.im + other.re },
        ]
    }

    #[inline(always)]
    pub fn norm_squared(self) -> F {
        self.re.mul_add(self.re, self.im * self.im)
    }
}

impl<F: Floats> Add for Vector<F> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<F: Floats> Sub for Vector<F> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<F: Floats> Mul for Vector<F> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            re: self.im.neg_mul_add(other.im, self.re * other.re),
            im: self.im.mul_add(other.re, self.re * other.im),
        }
    }
}

/// Lane i of `target[to[j]]` becomes lane j of `source[from[i]]`, or zero past the end of `from`.
#[inline(always)]
pub fn transpose<S: Simd>(simd: S, source: &[Wide], from: &[usize], target: &mut [Wide], to: &[usize]) {
    for part in 0..2 {
        for i in lanes::<S>() {
            for j in lanes::<S>() {
                let mut square = [simd.splat(0.0); MAX_LANES];
                for (row, vector) in square[..S::LANES].iter_mut().enumerate() {
                    if let Some(&index) = from.get(i + row) {
                        *vector = simd.load(&source[index].0[part][j..]);
                    }
                }
                simd.transpose(&mut square);
                for (row, vector) in square[..S::LANES].iter().enumerate() {
                    if let Some(&index) = to.get(j + row) {
                        simd.store(&mut target[index].0[part][i..], *vector);
                    }
                }
            }
        }
    }
}

/// A row-major image as *strips*: its first sixteen columns from top to bottom, then the next.
pub fn to_strips(values: &[Complex32], columns: usize) -> Vec<Wide> {
    let rows = values.len() / columns;
    let mut strips = vec![Wide::default(); rows * columns.div_ceil(WIDTH)];
    for (row, values) in values.chunks(columns).enumerate() {
        for (strip, values) in values.chunks(WIDTH).enumerate() {
            let wide = &mut strips[strip * rows + row];
            let [real, imaginary] = &mut wide.0;
            for ((re, im), value) in real.iter_mut().zip(imaginary).zip(values) {
                (*re, *im) = (value.re, value.im);
            }
        }
    }
    strips
}
