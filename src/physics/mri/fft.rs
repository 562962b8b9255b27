//! Sixteen Fourier transforms of any length at once, one in each lane, in place.
//!
//! Lanes never mix, so there are no shuffles. The forward transform decimates in frequency and
//! leaves its result in digit-reversed order, where the inverse takes it from: k-space is read
//! through tables anyway, so it is never sorted.

use std::f32::consts::FRAC_1_SQRT_2;
use std::f64::consts::TAU;

use num_complex::Complex32;

use super::wide::{Vector, Wide, lanes, splat};
use crate::simd::{Floats, Kernel, Level, Simd};

/// exp(-2 pi i turns)
pub fn phase(turns: f64) -> Complex32 {
    let (sin, cos) = (-TAU * turns).sin_cos();
    Complex32::new(cos as f32, sin as f32)
}

struct Stage {
    radix: usize,
    /// Entries between the inputs of a butterfly.
    span: usize,
    /// `radix` factors for each butterfly of a block.
    twiddles: Vec<Complex32>,
    /// The `radix` roots of unity.
    roots: Vec<Complex32>,
}

pub struct Fft {
    len: usize,
    stages: Vec<Stage>,
}

impl Fft {
    pub fn new(len: usize) -> Self {
        let (mut stages, mut block) = (Vec::new(), len);
        while block > 1 {
            let radix = match block.trailing_zeros() {
                0 => (3..).find(|factor| block.is_multiple_of(*factor)).unwrap_or(block),
                1 => 2,
                2 | 4 => 4,
                _ => 8,
            };
            let twiddles = (0..block).map(|i| phase((i / radix * (i % radix)) as f64 / block as f64)).collect();
            let roots = (0..radix).map(|i| phase(i as f64 / radix as f64)).collect();
            block /= radix;
            stages.push(Stage { radix, span: block, twiddles, roots });
        }
        Self { len, stages }
    }

    /// Where the forward transform leaves a frequency from 0 up to the length.
    pub fn place(&self, mut frequency: usize) -> usize {
        let digit = |stage: &Stage| {
            let place = frequency % stage.radix * stage.span;
            frequency /= stage.radix;
            place
        };
        self.stages.iter().map(digit).sum()
    }

    /// Transforms every `stride`-th entry, with no scaling. The inverse is the adjoint.
    pub fn apply<const INVERSE: bool>(&self, values: &mut [Wide], stride: usize) {
        if self.len > 1 {
            Level::current().run(Pass::<INVERSE> {
                fft: self,
                values: &mut values[..=(self.len - 1) * stride],
                stride,
            });
        }
    }
}

struct Pass<'a, const INVERSE: bool> {
    fft: &'a Fft,
    /// Holds exactly the entries up to the last of the transform.
    values: &'a mut [Wide],
    stride: usize,
}

impl<const INVERSE: bool> Kernel for Pass<'_, INVERSE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let (stages, zero) = (&self.fft.stages, splat(simd, Complex32::ZERO));
        for index in 0..stages.len() {
            let stage = &stages[if INVERSE { stages.len() - 1 - index } else { index }];
            // With a length that the compiler knows, a butterfly stays in registers.
            match stage.radix {
                2 => self.stage(simd, stage, &mut [zero; 2], &mut [zero; 2]),
                3 => self.stage(simd, stage, &mut [zero; 3], &mut [zero; 3]),
                4 => self.stage(simd, stage, &mut [zero; 4], &mut [zero; 4]),
                5 => self.stage(simd, stage, &mut [zero; 5], &mut [zero; 5]),
                8 => self.stage(simd, stage, &mut [zero; 8], &mut [zero; 8]),
                radix => self.stage(simd, stage, &mut vec![zero; radix | 1], &mut vec![zero; radix | 1]),
            }
        }
    }
}

impl<const INVERSE: bool> Pass<'_, INVERSE> {
    /// Swapping the real and imaginary parts before and after a transform conjugates it.
    #[inline(always)]
    fn swapped<F>(value: Vector<F>) -> Vector<F> {
        if INVERSE { Vector { re: value.im, im: value.re } } else { value }
    }

    #[inline(always)]
    fn stage<S: Simd>(
        &mut self,
        simd: S,
        stage: &Stage,
        input: &mut [Vector<S::Floats>],
        output: &mut [Vector<S::Floats>],
    ) {
        let (radix, gap) = (input.len(), stage.span * self.stride);
        for block in (0..self.fft.len).step_by(radix * stage.span) {
            for (offset, twiddles) in stage.twiddles.chunks_exact(radix).enumerate() {
                let first = (block + offset) * self.stride;
                for lane in lanes::<S>() {
                    for (i, input) in input.iter_mut().enumerate() {
                        // SAFETY: block + offset + i span is below the length, which `values` covers.
                        *input = Self::swapped(unsafe { self.values.get_unchecked(first + i * gap) }.load(simd, lane));
                    }
                    if INVERSE && offset > 0 {
                        twist(simd, input, twiddles);
                    }
                    butterfly(simd, input, &stage.roots[..radix], output);
                    if !INVERSE && offset > 0 {
                        twist(simd, output, twiddles);
                    }
                    for (i, output) in output.iter().enumerate() {
                        // SAFETY: as above.
                        unsafe { self.values.get_unchecked_mut(first + i * gap) }.store(
                            simd,
                            lane,
                            Self::swapped(*output),
                        );
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn twist<S: Simd>(simd: S, values: &mut [Vector<S::Floats>], twiddles: &[Complex32]) {
    for i in 1..values.len() {
        values[i] = values[i] * splat(simd, twiddles[i]);
    }
}

#[inline(always)]
fn four<F: Floats>([a, b, c, d]: [Vector<F>; 4]) -> [Vector<F>; 4] {
    let ([first, third], even, odd) = ((a - c).minus_and_plus_i(b - d), a + c, b + d);
    [even + odd, first, even - odd, third]
}

/// The transform of 2, 4, 8 or an odd number of values, which it spoils.
#[inline(always)]
fn butterfly<S: Simd>(simd: S, x: &mut [Vector<S::Floats>], roots: &[Complex32], out: &mut [Vector<S::Floats>]) {
    match *x {
        [a, b] => out.copy_from_slice(&[a + b, a - b]),
        [a, b, c, d] => out.copy_from_slice(&four([a, b, c, d])),
        [a, b, c, d, e, f, g, h] => {
            let (even, odd, half) = (four([a, c, e, g]), four([b, d, f, h]), simd.splat(FRAC_1_SQRT_2));
            let (first, third) = (odd[1].minus_and_plus_i(odd[1])[0], odd[3].minus_and_plus_i(odd[3])[0]);
            [out[0], out[4]] = [even[0] + odd[0], even[0] - odd[0]];
            [out[1], out[5]] = [even[1] + first.scaled(half), even[1] - first.scaled(half)];
            [out[2], out[6]] = even[2].minus_and_plus_i(odd[2]);
            [out[3], out[7]] = even[3].minus_and_plus_i(third.scaled(half));
        }
        _ => {
            // Sums of opposite inputs meet the cosines and differences the sines, which halves the work.
            let len = x.len();
            out[0] = x[0];
            for i in 1..len.div_ceil(2) {
                (x[i], x[len - i]) = (x[i] + x[len - i], x[len - i] - x[i]);
                out[0] = out[0] + x[i];
            }
            for k in 1..len.div_ceil(2) {
                let (mut cosines, mut sines, mut turn) = (x[0], splat(simd, Complex32::ZERO), 0);
                for i in 1..len.div_ceil(2) {
                    turn = if turn + k < len { turn + k } else { turn + k - len };
                    cosines = cosines.plus_scaled(simd.splat(roots[turn].re), x[i]);
                    sines = sines.plus_scaled(simd.splat(roots[turn].im), x[len - i]);
                }
                [out[k], out[len - k]] = cosines.minus_and_plus_i(sines);
            }
        }
    }
}
