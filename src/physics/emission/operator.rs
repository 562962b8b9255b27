//! The whole linear model, m A B x: a resolution blur B, a projector A and factors m.

use super::columns::Columns;
use crate::field::{DataField, blur};
use crate::parallel::{share, threads};
use crate::physics::Linear;
use crate::simd::{Aligned, update, vectorised};

/// A matched pair that works on one view of an image in columns.
pub trait ViewProjector: Sync {
    fn columns(&self) -> &Columns;
    fn view_len(&self) -> usize;
    /// Adds the projection of `columns` to `values`.
    fn forward(&self, view: usize, columns: &[f32], values: &mut [f32]);
    /// Adds the back projection of `values` to `columns`.
    fn back(&self, view: usize, values: &[f32], columns: &mut [f32]);
}

pub struct Operator {
    projector: Box<dyn ViewProjector>,
    /// The resolution model's standard deviations, in voxels.
    pub blur: Option<[f64; 3]>,
    /// m for each of this rank's views. A view of it repeats over the time bins if it is shorter.
    pub factors: Option<DataField<f32>>,
    columns: Aligned,
    /// What each thread has back projected; zero between calls.
    parts: Vec<Aligned>,
}

/// Multiplies by `factors`, repeated as often as they fit.
pub fn multiply(values: &mut [f32], factors: &[f32]) {
    for values in values.chunks_mut(factors.len()) {
        vectorised(
            #[inline(always)]
            || update(values, [factors], |value, [factor]| value * factor),
        );
    }
}

impl Operator {
    pub fn new(projector: impl ViewProjector + 'static) -> Self {
        Self {
            projector: Box::new(projector),
            blur: None,
            factors: None,
            columns: Aligned::default(),
            parts: Vec::new(),
        }
    }

    /// Multiplies the factors by further ones, whose views are no longer than theirs.
    pub fn scale_by(&mut self, further: DataField<f32>) {
        match &mut self.factors {
            None => self.factors = Some(further),
            Some(factors) => {
                further
                    .layout()
                    .local_blocks()
                    .into_iter()
                    .for_each(|view| multiply(factors.block_mut(view), further.block(view)));
            }
        }
    }

    /// The most memory that it holds, beside the factors.
    pub fn workspace_bytes(&self) -> usize {
        let columns = self.projector.columns();
        let blurred = self.blur.map_or(0, |_| columns.volume.shape.iter().product());
        size_of::<f32>() * ((1 + threads::count()) * (columns.entries() + self.projector.view_len()) + blurred)
    }
}

fn factors_of<'a>(factors: &'a Option<DataField<f32>>, views: &[usize]) -> Vec<(usize, Option<&'a [f32]>)> {
    views.iter().map(|&view| (view, factors.as_ref().map(|factors| factors.block(view)))).collect()
}

impl Linear<f32> for Operator {
    fn forward(&mut self, x: &[f32], views: &[usize], batch: &mut [f32]) {
        let (projector, layout) = (&*self.projector, self.projector.columns());
        if self.columns.is_empty() {
            self.columns = Aligned::zeros(layout.entries());
        }
        let blurred = self.blur.map(|deviations| {
            let mut blurred = x.to_vec();
            blur::gaussian(&mut blurred, &layout.volume.shape, &deviations);
            blurred
        });
        layout.fill(blurred.as_deref().unwrap_or(x), &mut self.columns);
        let columns = &*self.columns;
        let tasks = factors_of(&self.factors, views).into_iter().zip(batch.chunks_mut(projector.view_len()));
        threads::each(views.len() * layout.entries(), tasks, |((view, factors), values)| {
            values.fill(0.0);
            projector.forward(view, columns, values);
            factors.into_iter().for_each(|factors| multiply(values, factors));
        });
    }

    fn adjoint(&mut self, views: &[usize], batch: &[f32], out: &mut [f32]) {
        let (projector, layout) = (&*self.projector, self.projector.columns());
        let count = threads::count().min(views.len());
        self.parts.resize_with(count.max(self.parts.len()), || Aligned::zeros(layout.entries()));
        let (views, len) = (factors_of(&self.factors, views), projector.view_len());
        threads::each(views.len() * layout.entries(), self.parts[..count].iter_mut().enumerate(), |(index, part)| {
            let mut scaled = Vec::new();
            for position in share(views.len(), index, count) {
                let ((view, factors), mut values) = (views[position], &batch[position * len..][..len]);
                if let Some(factors) = factors {
                    values.clone_into(&mut scaled);
                    multiply(&mut scaled, factors);
                    values = &scaled;
                }
                projector.back(view, values, part);
            }
        });
        let Some(deviations) = self.blur else { return layout.drain(&mut self.parts[..count], out) };
        let mut sharp = vec![0.0; out.len()];
        layout.drain(&mut self.parts[..count], &mut sharp);
        blur::gaussian(&mut sharp, &layout.volume.shape, &deviations);
        update(out, [&sharp], |sum, [value]| sum + value);
    }
}
