//! The l1 norm of orthogonal wavelet coefficients, averaged over shifts of the grid.

mod family;
mod transform;

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use family::Family;
pub use transform::Transform;

use super::{Analysis, Finish, Regulariser};
use crate::config::Config;
use crate::field::{Field, Grid};
use crate::parallel::threads::{self, CHUNK};
use crate::simd::{sum_over, update, vectorised};
use crate::{Real, Result, require};

const MAX_LEVELS: usize = 30;
const MAX_SHIFTS: usize = 64;
/// |K|. All dual variables share one step, and at this size it suits wavelets beside TV.
const NORM: f64 = 2.0;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// Daubechies' wavelets, by their vanishing moments. Haar's has one.
    pub family: Family,
    /// Levels of the transform. An axis takes no part in those after it is down to one entry.
    pub levels: usize,
    /// Cycle spinning: the mean over this many fixed shifts, which hides the wavelets' grid. Each costs a
    /// transform and one solution of memory.
    pub shifts: usize,
    /// The axes to transform, the slowest being 0; by default, all.
    pub axes: Option<Vec<usize>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { family: Family::Db2, levels: 4, shifts: 1, axes: None }
    }
}

/// `key` is the regulariser's table.
pub fn build<T: Real>(settings: &Settings, _config: &Config, key: &str, grid: &Rc<Grid>) -> Result<Regulariser<T>> {
    let Settings { family, levels, shifts, .. } = *settings;
    require!((1..=MAX_LEVELS).contains(&levels), at format!("{key}.levels"), "must be from 1 to {MAX_LEVELS}");
    require!((1..=MAX_SHIFTS).contains(&shifts), at format!("{key}.shifts"), "must be from 1 to {MAX_SHIFTS}");
    let count = grid.shape.len();
    let axes = settings.axes.clone().unwrap_or_else(|| (0..count).collect());
    let is_valid = axes.is_sorted_by(|a, b| a < b) && axes.last().is_some_and(|&last| last < count);
    require!(is_valid, at format!("{key}.axes"), "must list some of the axes 0 to {} in rising order", count - 1);
    // The first 2^d shifts take every parity on d axes, and the first 2^k every offset below 2^k on each.
    let transform = |index: usize| {
        let by = [index, index ^ (index >> 1), index ^ (index >> 2)];
        Transform::new(grid, family, levels, &axes, &by)
    };
    let (transforms, work) = ((0..shifts).map(transform).collect(), Field::declared(grid, grid.components));
    Ok(Regulariser::Analysis(Box::new(Wavelet { transforms, work })))
}

/// R(x) = the mean over shifts S of sum |W S x|, with the modulus of complex coefficients. Its dual
/// holds one solution for each shift, and it works in one more.
struct Wavelet<T> {
    transforms: Vec<Transform<T>>,
    work: Field<T>,
}

impl<T: Real> Wavelet<T> {
    /// K stacks this multiple of each W S.
    fn gain(&self) -> f64 {
        NORM / (self.transforms.len() as f64).sqrt()
    }

    fn analyse(&mut self, shift: usize, x: &Field<T>) {
        self.work.allocate();
        self.work.copy_from(x);
        self.transforms[shift].forward(self.work.local_mut());
    }
}

/// Multiplies each real or complex coefficient by `factor(min(1, radius / modulus))`.
fn rescale<T: Real>(channels: &mut [T], components: usize, radius: f64, factor: impl Fn(T) -> T + Sync + Copy) {
    // In units of the radius, so that squares neither overflow nor vanish at any scale of data.
    let (inverse, len) = (T::of(1.0 / radius).at_most(T::max_value()), channels.len());
    let (real, imaginary) = channels.split_at_mut(len / components);
    let mut imaginary = imaginary.chunks_mut(CHUNK);
    threads::each(len, real.chunks_mut(CHUNK).map(|real| (real, imaginary.next())), |(real, imaginary)| {
        vectorised(
            #[inline(always)]
            move || match imaginary {
                None => update(real, [], move |a, []| a * factor((a * inverse).abs().at_least(T::one()).recip())),
                Some(imaginary) => {
                    for (a, b) in real.iter_mut().zip(imaginary) {
                        let squares = (*a * inverse) * (*a * inverse) + (*b * inverse) * (*b * inverse);
                        let factor = factor(squares.at_least(T::one()).sqrt().recip());
                        (*a, *b) = (*a * factor, *b * factor);
                    }
                }
            },
        );
    });
}

/// `target += factor source`
fn add_scaled<T: Real>(target: &mut [T], factor: f64, source: &[T]) {
    let factor = T::of(factor);
    threads::each_chunk(target, |start, chunk| {
        vectorised(
            #[inline(always)]
            move || update(chunk, [&source[start..]], move |value, [more]| value + factor * more),
        );
    });
}

impl<T: Real> Analysis<T> for Wavelet<T> {
    fn dual_channels(&self) -> usize {
        self.transforms.len() * self.work.channels()
    }

    fn norm_squared(&self) -> f64 {
        NORM * NORM
    }

    fn value(&mut self, x: &Field<T>) -> f64 {
        let (shifts, mut total) = (self.transforms.len(), 0.0);
        for shift in 0..shifts {
            self.analyse(shift, x);
            let (real, imaginary) = self.work.local().split_at(x.grid().local_voxels());
            total += vectorised(
                #[inline(always)]
                || match imaginary {
                    [] => sum_over([real], |[a]| a.wide().abs()),
                    _ => sum_over([real, imaginary], |[a, b]| (a.wide() * a.wide() + b.wide() * b.wide()).sqrt()),
                },
            );
        }
        x.grid().comm.sum(total) / shifts as f64
    }

    fn ascend(&mut self, dual: &mut Field<T>, step: f64, x: &Field<T>, weight: f64) {
        let (gain, shifts) = (self.gain(), self.transforms.len() as f64);
        for (shift, dual) in dual.local_mut().chunks_mut(x.unknowns().len().max(1)).enumerate() {
            self.analyse(shift, x);
            add_scaled(dual, step * gain, self.work.local());
            if weight.is_finite() {
                rescale(dual, self.work.channels(), weight / (gain * shifts), |kept| kept);
            }
        }
    }

    fn adjoint(&mut self, dual: &Field<T>, out: &mut Field<T>, accumulate: bool, finish: Finish<'_, T>) {
        if !accumulate {
            out.fill(0.0);
        }
        self.work.allocate();
        for (transform, dual) in self.transforms.iter().zip(dual.local().chunks(self.work.local().len().max(1))) {
            self.work.local_mut().copy_from_slice(dual);
            transform.inverse(self.work.local_mut());
            add_scaled(out.unknowns_mut(), self.gain(), self.work.local());
        }
        threads::each_chunk(out.local_mut(), finish);
    }

    fn exact_prox(&mut self, point: &Field<T>, threshold: f64, out: &mut Field<T>) -> bool {
        let [transform] = &self.transforms[..] else { return false };
        out.copy_from(point);
        transform.forward(out.unknowns_mut());
        rescale(out.unknowns_mut(), self.work.channels(), threshold, |removed| T::one() - removed);
        transform.inverse(out.unknowns_mut());
        true
    }
}
