//! Phase retrieval for a sample of one material (Paganin and others, J. Microsc. 206, 2002), with
//! the discrete Laplacian of their 2020 paper (J. Opt. 22, 115607).
//!
//! The transmission is the solution T of (1 - l^2 Laplacian) T = measured, where l^2 = wavelength
//! distance (delta / beta) / 4 pi.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::positive;
use crate::{Result, require};

/// Planck's constant times the speed of light, in keV metres.
const WAVELENGTH_AT_1_KEV: f64 = 1.239_841_984e-9;
/// The filter's kernel falls as exp(-r / l), so it is cut at this many l.
const REACH: f64 = 12.0;
const MAX_LENGTH: f64 = 300.0;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PaganinSettings {
    /// The material's refractive decrement over its absorption index.
    pub delta_beta: f64,
    /// The beam's energy.
    pub energy_kev: f64,
    /// From the sample to the detector.
    pub distance_m: f64,
    /// A pixel of the stored frames, at the detector.
    pub pixel_size_um: f64,
}

impl PaganinSettings {
    /// l in pixels. A magnification M divides both the distance and the pixel (Fresnel's scaling theorem).
    pub fn length(&self, magnification: f64) -> Result<f64> {
        let wavelength = WAVELENGTH_AT_1_KEV / positive("problem.paganin.energy_kev", self.energy_kev)?;
        let distance = positive("problem.paganin.distance_m", self.distance_m)? / magnification;
        let pixel = 1e-6 * positive("problem.paganin.pixel_size_um", self.pixel_size_um)? / magnification;
        let ratio = positive("problem.paganin.delta_beta", self.delta_beta)?;
        let length = (wavelength * distance * ratio / (4.0 * PI)).sqrt() / pixel;
        require!(length <= MAX_LENGTH, at "problem.paganin", "would blur over {length:.0} pixels; check its units");
        Ok(length)
    }
}

/// The pixels around a box that bear on it.
pub fn halo(length: f64) -> usize {
    (REACH * length) as usize + 4
}

/// The filter for frames of one shape. Rows are transformed; down the columns, each frequency is
/// then a tridiagonal system. The edges are mirrors.
pub struct Paganin {
    columns: usize,
    length: f64,
    forward: Arc<dyn Fft<f32>>,
    inverse: Arc<dyn Fft<f32>>,
}

impl Paganin {
    pub fn new(length: f64, columns: usize) -> Self {
        let mut planner = FftPlanner::new();
        let (forward, inverse) = (planner.plan_fft_forward(2 * columns), planner.plan_fft_inverse(2 * columns));
        Self { columns, length, forward, inverse }
    }

    pub fn apply(&self, frame: &mut [f32]) {
        let (len, rows, coupling) = (2 * self.columns, frame.len() / self.columns, self.length.powi(2));
        let mirrored = frame.chunks(self.columns).flat_map(|row| row.iter().chain(row.iter().rev()));
        let mut spectra: Vec<_> = mirrored.map(|value| Complex32::from(value / len as f32)).collect();
        self.forward.process(&mut spectra);
        // Thomas's algorithm, for all the frequencies at once.
        let diagonal: Vec<_> =
            (0..len).map(|k| 1.0 + coupling * (2.0 - 2.0 * (TAU * k as f64 / len as f64).cos())).collect();
        let (mut ratios, mut above) = (vec![0f32; rows * len], vec![(0.0, Complex32::ZERO); len]);
        for (row, (spectrum, ratios)) in spectra.chunks_mut(len).zip(ratios.chunks_mut(len)).enumerate() {
            let neighbours = f64::from(u8::from(row > 0) + u8::from(row + 1 < rows));
            for (((value, ratio), above), diagonal) in spectrum.iter_mut().zip(ratios).zip(&mut above).zip(&diagonal) {
                let inverse = 1.0 / (diagonal + coupling * (neighbours - above.0));
                *value = (*value + above.1 * coupling as f32) * inverse as f32;
                (*ratio, *above) = ((coupling * inverse) as f32, (coupling * inverse, *value));
            }
        }
        for i in (0..(rows - 1) * len).rev() {
            spectra[i] = spectra[i] + spectra[i + len] * ratios[i];
        }
        self.inverse.process(&mut spectra);
        for (row, filtered) in frame.chunks_mut(self.columns).zip(spectra.chunks(len)) {
            row.iter_mut().zip(filtered).for_each(|(value, z)| *value = z.re);
        }
    }
}
