//! Between traces in time and their spectra: dt times the sum of the trace times exp(-i omega t).

use std::f64::consts::TAU;
use std::path::Path;

use num_complex::Complex64;

use super::settings::Frequencies;
use super::small_system;
use super::survey::Survey;
use crate::formats::Array;
use crate::formats::segy::{Field, Writer};
use crate::simd::{sum_over, vectorised};
use crate::{Result, require};

/// Samples in a period of the highest frequency, at least, in traces that are written.
const SAMPLES_PER_PERIOD: f64 = 4.0;

/// The real and the imaginary part of exp(-i omega t) dt at each sample.
pub struct Phasor([Vec<f64>; 2]);

impl Phasor {
    pub fn new(hertz: f64, interval: f64, samples: usize) -> Self {
        let part =
            |wave: fn(f64) -> f64| (0..samples).map(|i| interval * wave(-TAU * hertz * interval * i as f64)).collect();
        Self([part(f64::cos), part(f64::sin)])
    }

    /// The spectrum of a trace that starts at time zero.
    pub fn spectrum(&self, trace: &[f64]) -> Complex64 {
        vectorised(
            #[inline(always)]
            || {
                Complex64::new(
                    sum_over([trace, &self.0[0]], |[a, b]| a * b),
                    sum_over([trace, &self.0[1]], |[a, b]| a * b),
                )
            },
        )
    }
}

/// Writes data of (frequency, source, receiver) as shot records: the traces of least energy that
/// have those spectra. For evenly spaced frequencies that is the inverse Fourier transform.
pub fn write_records(path: &Path, data: &Array, frequencies: &Frequencies, survey: &Survey) -> Result<()> {
    let hertz = frequencies.distinct();
    let gaps = hertz.iter().flat_map(|a| hertz.iter().map(move |b| if a == b { *a } else { (a - b).abs() }));
    let duration = gaps.fold(f64::INFINITY, f64::min).recip();
    let longest = 1e6 / (SAMPLES_PER_PERIOD * frequencies.highest());
    let micros = [8000, 4000, 2000, 1000, 500, 250, 100, 50, 20, 10, 5, 2, 1]
        .into_iter()
        .find(|&micros| f64::from(micros) <= longest);
    let interval = 1e-6 * f64::from(micros.unwrap_or(1));
    let samples = (duration / interval).round() as usize;
    require!(
        micros.is_some() && samples <= usize::from(u16::MAX),
        "{} cannot hold these frequencies: they need {samples} samples of {longest:.1} microseconds or less",
        path.display()
    );
    let basis: Vec<_> = hertz.iter().flat_map(|&hertz| Phasor::new(hertz, interval, samples).0).collect();
    let gram: Vec<_> = basis.iter().flat_map(|a| basis.iter().map(move |b| sum_over([a, b], |[a, b]| a * b))).collect();
    // The trace whose spectrum is 1 in one part of one frequency, and 0 in all the others.
    let dual = |index: usize| {
        let mut shares: Vec<_> = (0..basis.len()).map(|other| f64::from(other == index)).collect();
        small_system::solve(&mut gram.clone(), &mut shares);
        combine(&basis, shares.into_iter())
    };
    let duals: Vec<_> = (0..basis.len()).map(dual).collect();
    let planes: Vec<_> =
        hertz.iter().filter_map(|hertz| frequencies.hertz.iter().position(|other| other == hertz)).collect();
    let reach = survey.places().flatten().fold(0f64, |most, value| most.max(value.abs()));
    let mut writer = Writer::create(path, samples, interval, reach, "SHOT RECORDS. DEPTHS: SDEPTH, AND MINUS GELEV")?;
    for (shot, (source, receivers)) in survey.sources.iter().zip(&survey.receivers).enumerate() {
        let spectra = data.read::<f64>(&[0..frequencies.hertz.len(), shot..shot + 1, 0..receivers.len()])?;
        for (channel, [x, z]) in survey.live(shot) {
            let parts = planes.iter().flat_map(|plane| &spectra[2 * (plane * receivers.len() + channel)..][..2]);
            let fields = [
                (Field::SHOT, (shot + 1) as f64),
                (Field::CHANNEL, (channel + 1) as f64),
                (Field::OFFSET, x - source[0]),
                (Field::SOURCE_X, source[0]),
                (Field::SOURCE_DEPTH, source[1]),
                (Field::RECEIVER_X, x),
                (Field::RECEIVER_ELEVATION, -z),
            ];
            writer.push(&fields, &combine(&duals, parts.copied()))?;
        }
    }
    writer.finish()
}

fn combine(traces: &[Vec<f64>], shares: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut sum = vec![0.0; traces[0].len()];
    for (trace, share) in traces.iter().zip(shares) {
        crate::simd::update(&mut sum, [trace], |sum, [value]| sum + share * value);
    }
    sum
}
