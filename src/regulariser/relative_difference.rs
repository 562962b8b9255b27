//! The relative difference prior (Nuyts and others, 2002), as the PETRIC challenge has it:
//!
//! ```text
//! R = 1/2 sum_i sum_j w_ij k_i k_j d^2 / (x_i + x_j + gamma |d| + epsilon),   d = x_i - x_j
//! ```
//!
//! over the 26 neighbours j of each voxel, where w is the x spacing over their distance.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Regulariser, Smooth};
use crate::config::Config;
use crate::field::{Field, Grid};
use crate::formats::ArraySpec;
use crate::parallel::threads;
use crate::simd::{sum_over, update, vectorised};
use crate::{Real, Result, refuse, require};

/// Voxels whose sums over the neighbours are taken together, in the first-level cache.
const RUN: usize = 512;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// How far large differences are spared.
    pub gamma: f64,
    /// Keeps the denominator from zero. For PET and SPECT the default is 1e-3 of the `osem` start's peak.
    pub epsilon: Option<f64>,
    /// A map that scales the prior from place to place.
    pub kappa: Option<ArraySpec>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { gamma: 2.0, epsilon: None, kappa: None }
    }
}

/// `key` is the regulariser's table.
pub fn build<T: Real>(settings: &Settings, config: &Config, key: &str, grid: &Rc<Grid>) -> Result<Regulariser<T>> {
    let at = |name: &str| format!("{key}.{name}");
    let is_bounded = config.optional::<f64>("solution.lower")?.is_some_and(|lower| lower >= 0.0);
    require!(grid.components == 1 && is_bounded, at key, "relative-difference is defined only for solutions that are not negative: set solution.lower = 0");
    let Some(epsilon) = settings.epsilon else {
        refuse!(at at("epsilon"), "is needed here; a thousandth of the solution's peak suits");
    };
    for (name, value) in [("gamma", settings.gamma), ("epsilon", epsilon)] {
        require!(value >= 0.0 && value.is_finite(), at at(name), "must not be negative");
    }
    let kappa = settings.kappa.clone().unwrap_or(ArraySpec(1.0.into())).field::<T>(config, &at("kappa"), grid)?;
    require!(!grid.comm.any(kappa.local().iter().any(|&k| k < T::zero())), at at("kappa"), "must not be negative");
    Ok(Regulariser::Smooth(Box::new(RelativeDifference::new(&kappa, settings.gamma, epsilon))))
}

/// This rank's voxels inside a border of one, so that every neighbour is at a fixed offset. The
/// border holds a neighbouring rank's plane, or else zeros, where k is zero too.
struct Bordered {
    grid: Rc<Grid>,
    /// The held planes, the rows and the columns; then the border on each axis.
    shape: [usize; 3],
    border: [usize; 3],
    row_len: usize,
    plane_len: usize,
}

/// The grid's axes as three, of which the first is still the one that slabs cut.
fn three_axes<V: Copy>(values: &[V], missing: V) -> [V; 3] {
    let last = if values.len() > 1 { values[values.len() - 1] } else { missing };
    [values[0], if values.len() == 3 { values[1] } else { missing }, last]
}

impl Bordered {
    fn new(grid: &Rc<Grid>) -> Self {
        let mut shape = three_axes(&grid.shape, 1);
        let border = shape.map(|len| usize::from(len > 1));
        shape[0] = grid.slab().len();
        let row_len = shape[2] + 2 * border[2];
        Self { grid: grid.clone(), shape, border, row_len, plane_len: (shape[1] + 2 * border[1]) * row_len }
    }

    /// Where a row of the field starts.
    fn start(&self, row: usize) -> usize {
        let [planes, rows, columns] = self.border;
        (row / self.shape[1] + planes) * self.plane_len + (row % self.shape[1] + rows) * self.row_len + columns
    }

    /// Collective.
    fn fill<T: Real>(&self, field: &Field<T>, bordered: &mut Vec<T>) {
        let plane = self.plane_len;
        bordered.resize((self.shape[0] + 2 * self.border[0]) * plane, T::zero());
        for (row, values) in field.unknowns().chunks_exact(self.shape[2]).enumerate() {
            bordered[self.start(row)..][..values.len()].copy_from_slice(values);
        }
        let (before, after) = self.grid.neighbours();
        if before.or(after).is_some() {
            let (low, rest) = bordered.split_at_mut(plane);
            let (held, high) = rest.split_at_mut(self.shape[0] * plane);
            self.grid.comm.shift(after, &held[held.len() - plane..], before, low);
            self.grid.comm.shift(before, &held[..plane], after, high);
        }
    }
}

/// Holds up to four solutions.
pub struct RelativeDifference<T> {
    layout: Bordered,
    /// Each neighbour's offset, and w.
    neighbours: Vec<(isize, T)>,
    gamma: T,
    epsilon: T,
    kappa: Vec<T>,
    x: Vec<T>,
    direction: Vec<T>,
    sums: Vec<T>,
}

/// A voxel, its neighbour, and what every derivative needs of the two.
#[derive(Clone, Copy)]
struct Pair<T> {
    x: [T; 2],
    direction: [T; 2],
    /// 1 over the denominator. Products with it are formed first, so that small values do not underflow.
    inverse: T,
}

impl<T: Real> RelativeDifference<T> {
    /// Collective.
    pub fn new(kappa: &Field<T>, gamma: f64, epsilon: f64) -> Self {
        let (layout, spacing) = (Bordered::new(kappa.grid()), &kappa.grid().spacing);
        let (lengths, strides) = (three_axes(spacing, 1.0), [layout.plane_len, layout.row_len, 1]);
        let steps = (0..27).map(|index: isize| [index / 9 - 1, index / 3 % 3 - 1, index % 3 - 1]);
        let exists =
            |step: &[isize; 3]| *step != [0; 3] && (0..3).all(|axis| step[axis].unsigned_abs() <= layout.border[axis]);
        let neighbour = |step: [isize; 3]| {
            let distance = (0..3).map(|axis| (step[axis] as f64 * lengths[axis]).powi(2)).sum::<f64>().sqrt();
            ((0..3).map(|axis| step[axis] * strides[axis] as isize).sum(), T::of(spacing[spacing.len() - 1] / distance))
        };
        let (neighbours, mut bordered) = (steps.filter(exists).map(neighbour).collect(), Vec::new());
        layout.fill(kappa, &mut bordered);
        let [x, direction, sums] = Default::default();
        Self { layout, neighbours, gamma: T::of(gamma), epsilon: T::of(epsilon), kappa: bordered, x, direction, sums }
    }

    /// Sets `sums` to the sum over each voxel's neighbours of w k_i k_j `term`. Collective.
    #[inline(always)]
    fn sum_neighbours(
        &mut self,
        x: &Field<T>,
        direction: Option<&Field<T>>,
        term: impl Fn(Pair<T>) -> T + Sync + Copy,
    ) {
        self.layout.fill(x, &mut self.x);
        direction.into_iter().for_each(|direction| self.layout.fill(direction, &mut self.direction));
        self.sums.resize(self.x.len(), T::zero());
        let (rows, columns) = (self.layout.shape[0] * self.layout.shape[1], self.layout.shape[2]);
        if rows == 0 {
            return;
        }
        let (first, end) = (self.layout.start(0), self.layout.start(rows - 1) + columns);
        let (x, v, k) =
            (&self.x[..], if direction.is_some() { &self.direction[..] } else { &self.x[..] }, &self.kappa[..]);
        let (gamma, floor, neighbours) = (self.gamma, self.epsilon.max(T::min_positive_value()), &self.neighbours);
        threads::each_chunk(&mut self.sums[first..end], |start, chunk| {
            vectorised(
                #[inline(always)]
                || {
                    for (index, sums) in chunk.chunks_mut(RUN).enumerate() {
                        let i = first + start + index * RUN;
                        sums.fill(T::zero());
                        for &(offset, w) in neighbours {
                            let j = i.wrapping_add_signed(offset);
                            update(sums, [&x[i..], &x[j..], &v[i..], &v[j..], &k[j..]], move |sum, [a, b, u, v, k]| {
                                let inverse = (a + b + gamma * (a - b).abs() + floor).recip();
                                sum + w * k * term(Pair { x: [a, b], direction: [u, v], inverse })
                            });
                        }
                        update(sums, [&k[i..]], |sum, [k]| sum * k);
                    }
                },
            );
        });
    }

    fn add_sums(&self, weight: f64, out: &mut Field<T>) {
        let weight = T::of(weight);
        vectorised(
            #[inline(always)]
            || {
                for (row, out) in out.unknowns_mut().chunks_exact_mut(self.layout.shape[2]).enumerate() {
                    update(out, [&self.sums[self.layout.start(row)..]], move |out, [sum]| out + weight * sum);
                }
            },
        );
    }
}

impl<T: Real> Smooth<T> for RelativeDifference<T> {
    fn value(&mut self, x: &Field<T>) -> f64 {
        self.sum_neighbours(x, None, |Pair { x: [a, b], inverse, .. }| (a - b) * inverse * (a - b));
        x.grid().comm.sum(sum_over([&self.sums], |[sum]| sum.wide())) / 2.0
    }

    fn add_gradient(&mut self, x: &Field<T>, weight: f64, out: &mut Field<T>) {
        let gamma = self.gamma;
        self.sum_neighbours(x, None, move |Pair { x: [a, b], inverse, .. }| {
            let ratio = (a - b) * inverse;
            ratio * (T::of(2.0) - ratio - gamma * ratio.abs())
        });
        self.add_sums(weight, out);
    }

    /// A pair's Hessian is 2 (p, -q)(p, -q)' over the denominator cubed, with p = 2 x_j + epsilon
    /// and q = 2 x_i + epsilon.
    fn add_curvature(&mut self, x: &Field<T>, direction: &Field<T>, weight: f64, out: &mut Field<T>) {
        let epsilon = self.epsilon;
        self.sum_neighbours(x, Some(direction), move |Pair { x: [a, b], direction: [u, v], inverse }| {
            let (p, q) = ((b + b + epsilon) * inverse, (a + a + epsilon) * inverse);
            p * (p * u - q * v) * inverse
        });
        self.add_sums(2.0 * weight, out);
    }

    fn add_curvature_diagonal(&mut self, x: &Field<T>, weight: f64, out: &mut Field<T>) {
        let epsilon = self.epsilon;
        self.sum_neighbours(x, None, move |Pair { x: [_, b], inverse, .. }| {
            let p = (b + b + epsilon) * inverse;
            p * p * inverse
        });
        self.add_sums(2.0 * weight, out);
    }
}
