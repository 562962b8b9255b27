//! Starting images, and the noise that they reveal.

use crate::field::{Data, Field};
use crate::loss::scale::Magnitudes;
use crate::loss::{Loss, Poisson};
use crate::physics::{Fit, Model};
use crate::{Result, require};

/// The most subsets in the one pass of OSEM that makes a start, and the fewest views in each.
const SUBSETS: usize = 14;
const VIEWS_PER_SUBSET: usize = 4;

/// The sensitivity of `views`: the back projection of the weights of the bins that are fitted.
fn find_sensitivity(model: &mut Model<f32>, data: &Data<f32>, views: &[usize], out: &mut Field<f32>) -> Result<()> {
    let mut weights = |view: usize, piece: &mut [f32]| {
        let datum = data.block(view);
        for (bin, entry) in piece.iter_mut().enumerate() {
            *entry = if datum.observed[bin].is_nan() { 0.0 } else { datum.weights.map_or(1.0, |weights| weights[bin]) };
        }
    };
    model.adjoint(views, &mut weights, out)
}

/// The uniform image, over what the scanner sees, that gives as many counts as were measured.
pub fn uniform(model: &mut Model<f32>, data: &Data<f32>) -> Result<Field<f32>> {
    let mut x = Field::zeros(model.grid(), 1);
    find_sensitivity(model, data, &model.all_blocks(), &mut x)?;
    let sensitivity = Field::sum([&x], |[entry]| f64::from(entry));
    require!(sensitivity > 0.0, "no bin sees any voxel: check the grid, the efficiency and the attenuation");
    let total = |values: &[f32]| {
        let fitted = values.iter().zip(data.observed.local()).filter(|(_, count)| !count.is_nan());
        data.layout().comm.sum(fitted.map(|(&value, _)| f64::from(value)).sum())
    };
    let (counts, background) =
        (total(data.observed.local()), data.offset.as_ref().map_or(0.0, |offset| total(offset.local())));
    let level = ((counts - background).max(0.01 * counts) / sensitivity) as f32;
    x.update([], move |entry, []| if entry > 0.0 { level } else { 0.0 });
    Ok(x)
}

/// One pass of OSEM. No update takes more than 9/10 of a voxel, so that sparse counts leave no holes.
pub fn osem(model: &mut Model<f32>, data: &Data<f32>) -> Result<Field<f32>> {
    let (mut x, views) = (uniform(model, data)?, model.all_blocks());
    let (mut sensitivity, mut gradient) = (x.zeros_like(), x.zeros_like());
    let count = (views.len() / VIEWS_PER_SUBSET).clamp(1, SUBSETS);
    let mut order: Vec<_> = (0..count).collect();
    order.sort_by_key(|subset| subset.reverse_bits());
    for subset in order {
        let views: Vec<_> = views[subset..].iter().copied().step_by(count).collect();
        find_sensitivity(model, data, &views, &mut sensitivity)?;
        pull_back(model, data, &x, &views, |_, _| {}, &mut gradient)?;
        x.update([&gradient, &sensitivity], |x, [g, s]| if s > 0.0 { x * (1.0 - g / s).max(0.1) } else { x });
    }
    Ok(x)
}

/// The Poisson loss's gradient on `views`, after `adjust` has seen each one's derivative.
fn pull_back(
    model: &mut Model<f32>,
    data: &Data<f32>,
    x: &Field<f32>,
    views: &[usize],
    adjust: impl Fn(usize, &mut [f32]),
    gradient: &mut Field<f32>,
) -> Result<()> {
    let mut respond = |views: &[usize], batch: &mut [f32]| {
        for (view, piece) in data.layout().cut(views, batch) {
            Poisson.derive(data.block(view), piece);
            adjust(view, piece);
        }
    };
    model.evaluate(x, views, Fit { data, loss: &Poisson }, &mut respond, Some(gradient))
}

/// The standard deviation of the noise in the gradient at `x`, where the activity is above its mean.
/// Random signs on the bins leave the noise as it is, and cancel what the image has yet to fit.
pub fn gradient_noise(model: &mut Model<f32>, data: &Data<f32>, x: &Field<f32>) -> Result<f64> {
    let scramble = |view: usize, derivative: &mut [f32]| {
        for (index, bins) in derivative.chunks_mut(64).enumerate() {
            let signs = xxhash_rust::xxh3::xxh3_64_with_seed(&index.to_le_bytes(), view as u64);
            bins.iter_mut().enumerate().for_each(|(bit, value)| *value *= 1.0 - 2.0 * (signs >> bit & 1) as f32);
        }
    };
    let mut gradient = x.zeros_like();
    pull_back(model, data, x, &model.all_blocks(), scramble, &mut gradient)?;
    let mean = Field::sum([x], |[x]| f64::from(x)) / x.global_len() as f64;
    let mut noise = Magnitudes::default();
    x.local()
        .iter()
        .zip(gradient.local())
        .filter(|&(&x, _)| f64::from(x) >= mean)
        .for_each(|(_, &g)| noise.add(g.into()));
    Ok(noise.deviation(&x.grid().comm))
}
