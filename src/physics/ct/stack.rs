//! A stack of slices seen by a stack of detector rows.

use std::ops::Range;

use super::divergent::Fan;
use super::parallel::Projector;
use super::rig::Rig;
use crate::field::Grid;
use crate::physics::Linear;

/// The number and the spacing of the slices, and of the detector's rows at the axis.
pub fn axes(rig: &Rig, grid: &Grid) -> [(usize, f64); 2] {
    [(if grid.shape.len() == 3 { grid.shape[0] } else { 1 }, grid.spacing[0]), (rig.detector[0], rig.pitch)]
}

/// Linear interpolation from one evenly spaced axis to another with the same middle.
pub struct Resampling {
    from: usize,
    to: usize,
    /// (target, source, weight)
    terms: Vec<(usize, usize, f32)>,
}

impl Resampling {
    /// Each axis is a length and a spacing. Gives `None` if they are the same.
    pub fn between((from, from_step): (usize, f64), (to, to_step): (usize, f64)) -> Option<Self> {
        if from == to && (from == 1 || (from_step / to_step - 1.0).abs() < 1e-9) {
            return None;
        }
        let mut terms = Vec::new();
        for target in 0..to {
            let position = (target as f64 - (to - 1) as f64 / 2.0) * to_step / from_step + (from - 1) as f64 / 2.0;
            // The end samples stand for cells half a step wide on either side.
            if (-0.5..=from as f64 - 0.5).contains(&position) {
                let position = position.clamp(0.0, (from - 1) as f64);
                terms.push((target, position.floor() as usize, 1.0 - position.fract() as f32));
                terms.push((target, position.ceil() as usize, position.fract() as f32));
            }
        }
        Some(Self { from, to, terms })
    }

    /// The terms that take these sources to these targets.
    pub fn part(mut self, sources: &Range<usize>, targets: &Range<usize>) -> Self {
        self.terms.retain(|(target, source, _)| targets.contains(target) && sources.contains(source));
        self.terms.iter_mut().for_each(|term| *term = (term.0 - targets.start, term.1 - sources.start, term.2));
        Self { from: sources.len(), to: targets.len(), terms: self.terms }
    }

    /// The pairs of a source and a target that it joins.
    pub fn links(&self) -> impl Iterator<Item = (usize, usize)> {
        self.terms.iter().map(|&(target, source, _)| (source, target))
    }

    /// Resamples (view, row, bin) values along their rows, or applies the transpose.
    pub fn apply(&self, values: &[f32], bins: usize, transposed: bool, out: &mut [f32]) {
        let (from, to) = if transposed { (self.to, self.from) } else { (self.from, self.to) };
        out.fill(0.0);
        for (view, out) in values.chunks(from * bins).zip(out.chunks_mut(to * bins)) {
            for &(target, source, weight) in &self.terms {
                let (target, source) = if transposed { (source, target) } else { (target, source) };
                out[target * bins..][..bins]
                    .iter_mut()
                    .zip(&view[source * bins..])
                    .for_each(|(out, value)| *out += weight * value);
            }
        }
    }
}

impl Linear<f32> for Projector {
    fn forward(&mut self, x: &[f32], views: &[usize], batch: &mut [f32]) {
        Projector::forward(self, x, views, batch);
    }

    fn adjoint(&mut self, views: &[usize], batch: &[f32], out: &mut [f32]) {
        self.back(views, batch, out);
    }
}

impl Linear<f32> for Fan {
    fn forward(&mut self, x: &[f32], views: &[usize], batch: &mut [f32]) {
        Fan::forward(self, x, views, batch);
    }

    fn adjoint(&mut self, views: &[usize], batch: &[f32], out: &mut [f32]) {
        self.back(views, batch, out);
    }
}

/// A volume that is projected slice by slice, onto detector rows that lie elsewhere than the slices.
pub struct Resampled {
    pub projector: Box<dyn Linear<f32>>,
    pub bins: usize,
    pub slices_to_rows: Resampling,
}

impl Linear<f32> for Resampled {
    fn forward(&mut self, x: &[f32], views: &[usize], batch: &mut [f32]) {
        let mut by_slice = vec![0.0; views.len() * self.slices_to_rows.from * self.bins];
        self.projector.forward(x, views, &mut by_slice);
        self.slices_to_rows.apply(&by_slice, self.bins, false, batch);
    }

    fn adjoint(&mut self, views: &[usize], batch: &[f32], out: &mut [f32]) {
        let mut by_slice = vec![0.0; views.len() * self.slices_to_rows.from * self.bins];
        self.slices_to_rows.apply(batch, self.bins, true, &mut by_slice);
        self.projector.adjoint(views, &by_slice, out);
    }
}
