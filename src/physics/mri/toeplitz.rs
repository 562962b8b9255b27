//! A' W A for samples off the grid, as one convolution (Fessler and others, 2005).
//!
//! On a grid twice as wide it takes the same two transforms as a round trip through the samples,
//! and no interpolation.

use std::rc::Rc;
use std::sync::Arc;

use num_complex::Complex32;

use super::encoding::{Encoding, Gain, Scratch, Sites, unravel};
use super::fft::phase;
use super::fourier::Fourier;
use super::gridding::{Window, oversampled};
use super::sense::{Crew, Frame, Sense, planes, planes_mut};
use super::wide::{WIDTH, Wide, to_strips};
use crate::Result;
use crate::field::DataLayout;
use crate::physics::{Fit, Fused, Linear, Physics, Respond};
use crate::simd::vectorised;

/// The kernel is made once, so it can be nearly exact, and hence nearly positive semi-definite.
const EXACT: Window = Window { width: 8 };

struct Convolution {
    fourier: Fourier,
    /// The kernel's transform, which is real, laid out as the groups are.
    spectrum: Vec<[f32; WIDTH]>,
}

impl Convolution {
    /// The kernel at a lag d is the sum over samples of w exp(2 pi i k d / n) / n. Each corner of the
    /// lags is the adjoint of the weights, shifted there by a phase.
    fn new(shape: [usize; 3], sites: &Sites, weight: impl Fn(usize) -> f32) -> Self {
        let (padded, scratch) = (oversampled(shape), &mut Scratch::default());
        let encoding = Encoding::new(shape, sites.clone(), EXACT);
        let mut kernel = vec![Complex32::ZERO; padded.iter().product()];
        let scale = 1.0 / ((encoding.voxels() as f32).sqrt() * kernel.len() as f32);
        for corner in 0..if shape[0] == 1 { 4 } else { 8 } {
            let before = [0, 1, 2].map(|axis| (corner >> (2 - axis) & 1) * shape[axis]);
            let shifted = |sample: usize| {
                let frequency = sites.frequency(sample, shape);
                let turns = |axis: usize| {
                    f64::from(frequency[axis]) * (before[axis] as f64 - (shape[axis] / 2) as f64) / shape[axis] as f64
                };
                scale * weight(sample) * phase((0..3).map(turns).sum())
            };
            let samples: Vec<_> = (0..sites.count()).map(shifted).collect();
            for (voxel, value) in encoding.image(&samples, scratch).into_iter().enumerate() {
                let lag = unravel(voxel, shape);
                let [z, y, x] = [0, 1, 2].map(|axis| padded[axis] / 2 + lag[axis] - before[axis]);
                kernel[(z * padded[1] + y) * padded[2] + x] = value;
            }
        }
        let mut spectrum = Vec::new();
        Fourier::whole(padded, padded).forward(
            &to_strips(&kernel, padded[2]),
            None,
            &mut scratch.fourier,
            |_, group| {
                spectrum.extend(group.iter().map(|wide| wide.0[0]));
            },
        );
        Self { fourier: Fourier::whole(shape, padded), spectrum }
    }

    fn add(&self, image: &[Wide], map: &[Wide], scratch: &mut Scratch, out: &mut [Wide]) {
        let multiply = |index: usize, group: &mut [Wide]| {
            vectorised(
                #[inline(always)]
                || {
                    let factors = &self.spectrum[index * group.len()..];
                    for (wide, factors) in group.iter_mut().zip(factors) {
                        wide.0 = wide.0.map(|part| std::array::from_fn(|lane| part[lane] * factors[lane]));
                    }
                },
            );
        };
        self.fourier.filter(image, Some(map), &mut scratch.fourier, multiply, out);
    }
}

/// [`Sense`], with the Toeplitz form for the curvature of least squares.
pub struct Toeplitz {
    plain: Fused<f32>,
    frames: Vec<Frame>,
    /// Each frame's convolution, made on first use, and the weights of a block that they were made for.
    convolutions: Vec<Arc<Convolution>>,
    weights: Option<Vec<f32>>,
    image: Vec<Wide>,
    crew: Crew,
}

impl Toeplitz {
    pub fn new(frames: Vec<Frame>, layout: &Rc<DataLayout>) -> Self {
        let (convolutions, weights, image, crew) = Default::default();
        Self { plain: Fused::new(Sense::new(frames.clone()), layout), frames, convolutions, weights, image, crew }
    }

    fn prepare(&mut self, weights: Option<&[f32]>) {
        if !self.convolutions.is_empty() && self.weights.as_deref() == weights {
            return;
        }
        (self.convolutions, self.weights) = (Vec::new(), weights.map(<[f32]>::to_vec));
        let (mut start, mut last) = (0, None);
        for Frame { encoding, .. } in &self.frames {
            let own = weights.map(|weights| &weights[start..][..2 * encoding.sites.count()]);
            let is_repeat = last.replace((Arc::as_ptr(encoding), own)) == Some((Arc::as_ptr(encoding), own));
            let make = || {
                Arc::new(Convolution::new(encoding.shape, &encoding.sites, |sample| {
                    own.map_or(1.0, |own| own[2 * sample])
                }))
            };
            self.convolutions.push(self.convolutions.last().filter(|_| is_repeat).cloned().unwrap_or_else(make));
            start += 2 * encoding.sites.count();
        }
    }
}

impl Physics<f32> for Toeplitz {
    fn evaluate(
        &mut self,
        x: &[f32],
        coils: &[usize],
        fit: Fit<'_, f32>,
        respond: Respond<'_, f32>,
        gradient: Option<&mut [f32]>,
    ) -> Result<()> {
        self.plain.evaluate(x, coils, fit, respond, gradient)
    }

    fn gauss_newton(
        &mut self,
        x: &[f32],
        direction: &[f32],
        coils: &[usize],
        fit: Fit<'_, f32>,
        out: &mut [f32],
    ) -> Result<()> {
        // All this rank's coils are compared, or subsets with different weights would each remake the kernel.
        let held = fit.data.layout().local_blocks();
        let weights = held.first().and_then(|&coil| fit.data.block(coil).weights);
        // The convolution would count the samples that are left out of the fit, as held-out ones are.
        let has_gaps =
            |&coil: &usize| fit.data.block(coil).observed.iter().fold(false, |any, value| any | value.is_nan());
        if coils.is_empty()
            || !fit.loss.traits().quadratic
            || held[1..].iter().any(|&coil| fit.data.block(coil).weights != weights)
            || coils.iter().any(has_gaps)
        {
            return self.plain.gauss_newton(x, direction, coils, fit, out);
        }
        self.prepare(weights);
        for (index, (Frame { encoding, maps }, convolution)) in self.frames.iter().zip(&self.convolutions).enumerate() {
            let gain = Gain::new(encoding.shape, |_, _| 1.0);
            gain.pack(planes(direction, index, encoding.voxels()), &mut self.image);
            self.crew.combine(
                &gain,
                coils.to_vec(),
                |coil, scratch, sum| convolution.add(&self.image, &maps[coil], scratch, sum),
                planes_mut(out, index, encoding.voxels()),
            );
        }
        Ok(())
    }

    fn linear(&mut self) -> Option<&mut dyn Linear<f32>> {
        self.plain.linear()
    }
}
