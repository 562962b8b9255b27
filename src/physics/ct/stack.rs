//! A stack of slices seen by a stack of detector rows.

use super::parallel::Projector;
use crate::physics::Linear;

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

/// Parallel rays stay in their plane, so a volume is projected slice by slice, and the slices'
/// projections are interpolated to the detector's rows if those lie elsewhere.
pub struct Stack {
    pub projector: Projector,
    pub bins: usize,
    pub slices_to_rows: Option<Resampling>,
}

impl Linear<f32> for Stack {
    fn forward(&mut self, x: &[f32], views: &[usize], batch: &mut [f32]) {
        let Some(resampling) = &self.slices_to_rows else { return self.projector.forward(x, views, batch) };
        let mut by_slice = vec![0.0; views.len() * resampling.from * self.bins];
        self.projector.forward(x, views, &mut by_slice);
        resampling.apply(&by_slice, self.bins, false, batch);
    }

    fn adjoint(&mut self, views: &[usize], batch: &[f32], out: &mut [f32]) {
        let Some(resampling) = &self.slices_to_rows else { return self.projector.back(views, batch, out) };
        let mut by_slice = vec![0.0; views.len() * resampling.from * self.bins];
        resampling.apply(batch, self.bins, true, &mut by_slice);
        self.projector.back(views, &by_slice, out);
    }
}
