//! The noise in the data, and what it makes of the gradient. The mild regulariser is weighted by them.

use num_complex::Complex32;
use rand::RngExt;

use crate::Result;
use crate::field::{Data, Field};
use crate::loss::scale::Magnitudes;
use crate::loss::{LeastSquares, Loss};
use crate::physics::{Fit, Model};
use crate::random::generator;

/// A fourth difference, which leaves little of a wave that the receivers sample well.
const DIFFERENCE: [f32; 5] = [1.0, -4.0, 6.0, -4.0, 1.0];
/// Between sparse receivers the waves themselves look like noise, so no more of the data is taken for it.
const MOST_NOISE: f64 = 0.1;

/// The standard deviation of each part of a datum, from differences along the receivers in `blocks`,
/// which should be the lowest frequency's. Missing and zeroed traces are passed over. Collective.
pub fn in_data(data: &Data<f32>, blocks: &[usize]) -> f64 {
    let (mut differences, mut signal) = (Magnitudes::default(), Magnitudes::default());
    for &block in blocks {
        let traces: &[Complex32] = bytemuck::cast_slice(data.observed.block(block));
        data.observed.block(block).iter().for_each(|&part| signal.add(part.into()));
        for five in traces.windows(DIFFERENCE.len()).filter(|five| !five.contains(&Complex32::ZERO)) {
            let difference: Complex32 = five.iter().zip(DIFFERENCE).map(|(trace, weight)| trace * weight).sum();
            [difference.re, difference.im].into_iter().for_each(|part| differences.add(part.into()));
        }
    }
    let gain = DIFFERENCE.iter().map(|&weight| f64::from(weight * weight)).sum::<f64>().sqrt();
    let comm = &data.layout().comm;
    (differences.deviation(comm) / gain).min(MOST_NOISE * signal.deviation(comm))
}

/// The standard deviation that such `noise` in `blocks` gives a typical entry of the gradient at `x`. Collective.
pub fn in_gradient(
    model: &mut Model<f32>,
    data: &Data<f32>,
    x: &Field<f32>,
    blocks: &[usize],
    noise: f64,
) -> Result<f64> {
    let mut respond = |blocks: &[usize], batch: &mut [f32]| {
        for (block, piece) in data.layout().cut(blocks, batch) {
            let mut random = generator(0, "gradient noise", block as u64);
            for (part, observed) in piece.iter_mut().zip(data.observed.block(block)) {
                *part = observed + if random.random() { noise as f32 } else { -noise as f32 };
            }
            LeastSquares.derive(data.block(block), piece);
        }
    };
    let (mut gradient, mut entries) = (x.zeros_like(), Magnitudes::default());
    model.evaluate(x, blocks, Fit { data, loss: &LeastSquares }, &mut respond, Some(&mut gradient))?;
    gradient.local().iter().for_each(|&entry| entries.add(entry.into()));
    Ok(entries.deviation(&x.grid().comm))
}
