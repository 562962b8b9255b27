//! The forward model, its gradient by the adjoint state, and its Gauss-Newton product.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex32;
use rand::seq::index;
use rayon::prelude::*;

use super::batch::{Acquisition, Batch, Scene};
use super::direct::BATCH;
use super::factors::Factors;
use super::helmholtz::Medium;
use super::mixing::{self, Mixing};
use super::source;
use crate::Result;
use crate::physics::{Fit, Physics, Respond};
use crate::random::Generator;
use crate::real::narrow;
use crate::simd::update;

/// What the rest of the kind tells the physics, or learns from it, after it is built.
#[derive(Default)]
pub struct Shared {
    /// False while data are simulated, as there are none to estimate from.
    pub estimates_source: bool,
    /// See [`mixing::share_data`].
    pub all_data: Vec<Vec<f32>>,
    /// The source's spectrum when each block was last predicted.
    pub spectra: Vec<Complex32>,
}

/// Block `frequency * shots + shot` holds that shot's channels.
pub struct Waves {
    pub medium: Medium,
    pub acquisition: Acquisition,
    /// Each frequency, and the known source's spectrum there.
    pub frequencies: Vec<(f64, Complex32)>,
    pub factors: Factors,
    /// One for each thread that there is room for.
    pub batches: Vec<Batch>,
    /// The shots that a sampled batch takes at one frequency before it adds another.
    pub shots_per_frequency: usize,
    pub mixing: Option<(Mixing, u64)>,
    pub draw: Option<u64>,
    pub shared: Rc<RefCell<Shared>>,
}

/// A batch of shots whose forward wavefields are solved, and whose traces are a unit source's.
struct Volley<'a> {
    batch: &'a mut Batch,
    blocks: &'a [usize],
    /// The source's spectrum in each lane.
    spectra: Vec<Complex32>,
    /// The traces for those sources, lane after lane.
    prediction: Vec<Complex32>,
}

impl Volley<'_> {
    /// Multiplies each lane's traces by a function of its spectrum.
    fn scale_traces(&mut self, factor: impl Fn(Complex32) -> Complex32) {
        let channels = self.batch.traces.len() / self.blocks.len();
        for (traces, &spectrum) in self.batch.traces.chunks_mut(channels).zip(&self.spectra) {
            traces.iter_mut().for_each(|trace| *trace *= factor(spectrum));
        }
    }
}

/// One model at one frequency.
struct Tone<'a> {
    medium: &'a Medium,
    acquisition: &'a Acquisition,
    factors: &'a mut Factors,
    velocity: &'a [f32],
    hertz: f64,
}

impl Tone<'_> {
    /// Runs `work` on each volley, in threads if there are several. Where a solve fails, it runs
    /// again with another factor, so it must change nothing that it reads.
    fn each(
        &mut self,
        volleys: &mut [Volley<'_>],
        work: impl Fn(Scene<'_>, &mut Volley<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut pending: Vec<_> = volleys.iter_mut().collect();
        loop {
            let operator = self.factors.get(self.medium, self.velocity, self.hertz);
            let scene = Scene { mesh: &self.medium.mesh, acquisition: self.acquisition, operator };
            let outcomes: Vec<_> = match &mut pending[..] {
                [only] => vec![work(scene, only)],
                several => several.par_iter_mut().map(|volley| work(scene, volley)).collect(),
            };
            pending = pending
                .into_iter()
                .zip(&outcomes)
                .filter(|(_, outcome)| outcome.is_err())
                .map(|(volley, _)| volley)
                .collect();
            if pending.is_empty() || !self.factors.detune_otherwise(self.medium, self.hertz) {
                return outcomes.into_iter().collect();
            }
        }
    }

    fn pull_back(&mut self, volleys: &mut [Volley<'_>]) -> Result<()> {
        volleys.iter_mut().for_each(|volley| volley.scale_traces(|spectrum| spectrum.conj()));
        self.each(volleys, |scene, volley| volley.batch.pull_back(scene))
    }
}

impl Waves {
    /// Predicts `blocks`, a batch for each thread at a time, lets `finish` go on from there, and
    /// adds the batches' images to `out`.
    fn visit(
        &mut self,
        x: &[f32],
        blocks: &[usize],
        fit: Fit<'_, f32>,
        out: Option<&mut [f32]>,
        finish: &mut dyn FnMut(&mut Tone<'_>, &mut [Volley<'_>]) -> Result<()>,
    ) -> Result<()> {
        let (count, channels, everywhere) =
            (self.acquisition.sources.len(), self.acquisition.channels(), out.is_some());
        let (shared, mixing) = (&mut *self.shared.borrow_mut(), self.mixing.zip(self.draw));
        for batch in self.batches.iter_mut().filter(|_| everywhere) {
            batch.image.clear();
            batch.image.resize(x.len(), 0.0);
        }
        for blocks in blocks.chunk_by(|a, b| a / count == b / count) {
            let (hertz, known) = self.frequencies[blocks[0] / count];
            let Self { medium, acquisition, factors, .. } = self;
            let mut tone = Tone { medium, acquisition, factors, velocity: x, hertz };
            let lanes = if 2 * blocks.len() <= BATCH * self.batches.len() { BATCH / 2 } else { BATCH };
            let strengths = |block: usize| mixing.map(|((kind, seed), draw)| kind.strengths(seed, draw, block, count));
            for blocks in blocks.chunks(lanes * self.batches.len()) {
                let volleys = self.batches.iter_mut().zip(blocks.chunks(lanes));
                let mut volleys: Vec<_> = volleys
                    .map(|(batch, blocks)| Volley { batch, blocks, spectra: Vec::new(), prediction: Vec::new() })
                    .collect();
                let (estimates, all_data) = (shared.estimates_source, &shared.all_data);
                tone.each(&mut volleys, |scene, Volley { batch, blocks, .. }| {
                    batch.shots = blocks.iter().map(|block| block % count).collect();
                    batch.shoot(
                        scene,
                        &blocks.iter().filter_map(|&block| strengths(block)).collect::<Vec<_>>(),
                        everywhere,
                    )
                })?;
                for Volley { batch, blocks, spectra, prediction } in &mut volleys {
                    for (&block, unit) in blocks.iter().zip(batch.traces.chunks(channels)) {
                        let (spectrum, start) =
                            (if estimates { source::estimate(fit, block, unit) } else { known }, prediction.len());
                        prediction.extend(unit.iter().map(|trace| spectrum * trace));
                        if let Some(strengths) = strengths(block) {
                            mixing::shift(
                                &mut prediction[start..],
                                &strengths,
                                &all_data[block / count],
                                block % count,
                            );
                        }
                        spectra.push(spectrum);
                        shared.spectra[block] = spectrum;
                    }
                }
                finish(&mut tone, &mut volleys)?;
            }
        }
        if let Some(out) = out {
            self.batches
                .iter()
                .for_each(|batch| update(&mut out[..x.len()], [&batch.image], |sum, [share]| sum + share));
        }
        Ok(())
    }
}

impl Physics<f32> for Waves {
    fn evaluate(
        &mut self,
        x: &[f32],
        blocks: &[usize],
        fit: Fit<'_, f32>,
        respond: Respond<'_, f32>,
        gradient: Option<&mut [f32]>,
    ) -> Result<()> {
        let pulls_back = gradient.is_some();
        self.visit(x, blocks, fit, gradient, &mut |tone, volleys| {
            for volley in volleys.iter_mut() {
                volley.batch.traces.copy_from_slice(&volley.prediction);
                respond(volley.blocks, cast_slice_mut(&mut volley.batch.traces));
            }
            if pulls_back { tone.pull_back(volleys) } else { Ok(()) }
        })
    }

    /// An estimated source absorbs the part of the change that lies along the prediction, so that
    /// part is projected out (Kaufman, 1975).
    fn gauss_newton(
        &mut self,
        x: &[f32],
        direction: &[f32],
        blocks: &[usize],
        fit: Fit<'_, f32>,
        out: &mut [f32],
    ) -> Result<()> {
        let (channels, estimates) = (self.acquisition.channels(), self.shared.borrow().estimates_source);
        self.visit(x, blocks, fit, Some(out), &mut |tone, volleys| {
            tone.each(volleys, |scene, volley| volley.batch.scatter(scene, direction))?;
            for volley in volleys.iter_mut() {
                volley.scale_traces(|spectrum| spectrum);
                let lanes = volley.batch.traces.chunks_mut(channels).zip(volley.prediction.chunks(channels));
                for (&block, (change, prediction)) in volley.blocks.iter().zip(lanes) {
                    let curve = |values: &mut [Complex32]| {
                        fit.loss.curve(fit.data.block(block), cast_slice(prediction), cast_slice_mut(values));
                    };
                    if estimates {
                        let mut weighted = prediction.to_vec();
                        curve(&mut weighted);
                        let along = narrow(source::projection(&weighted, prediction, change));
                        change
                            .iter_mut()
                            .zip(prediction)
                            .for_each(|(change, prediction)| *change -= along * prediction);
                    }
                    curve(change);
                }
            }
            tone.pull_back(volleys)
        })
    }

    fn curvature_diagonal(&mut self, x: &[f32], blocks: &[usize], fit: Fit<'_, f32>, out: &mut [f32]) -> Result<()> {
        self.visit(x, blocks, fit, Some(out), &mut |tone, volleys| {
            tone.each(volleys, |scene, volley| {
                volley.batch.illuminate(scene, &volley.spectra);
                Ok(())
            })
        })
    }

    fn redraw(&mut self, draw: Option<u64>) {
        self.draw = draw;
    }

    /// A factorisation costs as much as dozens of shots, so a small batch takes few frequencies.
    fn sample(&self, blocks: Range<usize>, size: usize, random: &mut Generator) -> Option<Vec<usize>> {
        let shots = self.acquisition.sources.len();
        let (all, mut chosen) = (blocks.len() / shots, Vec::with_capacity(size));
        let taken = size.div_ceil(self.shots_per_frequency.min(shots)).min(all);
        for (turn, frequency) in index::sample(random, all, taken).into_iter().enumerate() {
            // One shot from each stretch of the line lights the earth more evenly than a plain draw.
            let (share, shift) =
                (crate::parallel::share(size, turn, taken).len(), index::sample(random, shots, 1).index(0));
            chosen.extend((0..share).map(|i| blocks.start + frequency * shots + (shift + i * shots / share) % shots));
        }
        Some(chosen)
    }
}
