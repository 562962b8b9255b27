//! Sampling patterns: masks for undersampling after the fact, and radial spokes.

use std::f64::consts::PI;

use rand::RngExt;
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::encoding::unravel;
use crate::random::Generator;
use crate::{Result, require};

/// Halvings of the interval in which a Poisson disc's radius is sought.
const BISECTIONS: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    VariableDensity,
    PoissonDisc,
    Regular,
}

/// The `[problem.undersample]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Undersample {
    /// How the kept samples are chosen.
    pub pattern: Pattern,
    /// The random patterns keep one sample in this many, with the calibration block; `regular` adds the block.
    pub acceleration: f64,
    /// The side of the fully sampled block at the centre.
    pub calibration: usize,
    /// The axes of one image that are undersampled: by default all but the readout, and two for a Poisson disc.
    pub axes: Option<Vec<usize>>,
}

impl Default for Undersample {
    fn default() -> Self {
        Self { pattern: Pattern::VariableDensity, acceleration: 4.0, calibration: 24, axes: None }
    }
}

/// The one or two undersampled axes, as rows and columns.
struct Plane {
    shape: [usize; 2],
    calibration: usize,
}

impl Plane {
    fn offsets(&self, entry: usize) -> [isize; 2] {
        let [rows, columns] = self.shape;
        [(entry / columns) as isize - (rows / 2) as isize, (entry % columns) as isize - (columns / 2) as isize]
    }

    /// 1 at the middle of an edge.
    fn radius(&self, entry: usize) -> f64 {
        let [row, column] = self.offsets(entry);
        2.0 * (row as f64 / self.shape[0] as f64).hypot(column as f64 / self.shape[1] as f64)
    }

    fn block(&self) -> Vec<bool> {
        let side = -((self.calibration / 2) as isize)..self.calibration.div_ceil(2) as isize;
        (0..self.shape[0] * self.shape[1])
            .map(|entry| self.offsets(entry).iter().all(|offset| side.contains(offset)))
            .collect()
    }

    /// Every `step`-th line, on a sheared lattice if there are two axes.
    fn regular(&self, step: isize) -> Vec<bool> {
        let shear = (step as f64).sqrt().round() as isize;
        let keeps = |(entry, is_block): (usize, bool)| {
            let [row, column] = self.offsets(entry);
            is_block || (column + shear * row) % step == 0
        };
        self.block().into_iter().enumerate().map(keeps).collect()
    }

    /// `count` entries, with a chance that falls as 1 / (0.1 + radius)^2.
    fn variable_density(&self, count: usize, random: &mut Generator) -> Vec<bool> {
        let mut mask = self.block();
        let score =
            |entry: usize| if mask[entry] { -1.0 } else { random.random::<f64>() * (0.1 + self.radius(entry)).powi(2) };
        let mut ranked: Vec<_> = (0..mask.len()).map(score).zip(0..).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked[..count].iter().for_each(|&(_, entry): &(f64, usize)| mask[entry] = true);
        mask
    }

    /// About `count` entries, thrown as darts that keep a distance which grows away from the centre.
    fn poisson_disc(&self, count: usize, random: &mut Generator) -> Vec<bool> {
        let (block, [rows, columns]) = (self.block(), self.shape);
        let mut darts: Vec<_> = (0..block.len()).map(|entry| (entry, 0.5 + self.radius(entry))).collect();
        darts.shuffle(random);
        let throw = |scale: f64| {
            let (mut mask, mut is_taken) = (block.clone(), vec![false; block.len()]);
            for &(entry, growth) in &darts {
                if is_taken[entry] {
                    continue;
                }
                mask[entry] = true;
                let (distance, row, column) = (scale * growth, entry / columns, entry % columns);
                let near = |middle: usize, len: usize| {
                    middle.saturating_sub(distance as usize)..len.min(middle + distance as usize + 1)
                };
                for i in near(row, rows) {
                    for j in near(column, columns) {
                        is_taken[i * columns + j] |=
                            ((i.abs_diff(row).pow(2) + j.abs_diff(column).pow(2)) as f64) < distance * distance;
                    }
                }
            }
            mask
        };
        let (mut low, mut high) = (0.0, 4.0 * (block.len() as f64 / count as f64));
        for _ in 0..BISECTIONS {
            let middle = (low + high) / 2.0;
            *if throw(middle).iter().filter(|&&kept| kept).count() >= count { &mut low } else { &mut high } = middle;
        }
        throw(low)
    }
}

impl Undersample {
    /// Checks the table for an image of this many axes, and fills in `axes`.
    pub fn complete(&mut self, count: usize, readout: Option<usize>) -> Result<()> {
        let is_plane = self.pattern == Pattern::PoissonDisc && count == 2;
        let axes =
            self.axes.get_or_insert_with(|| (0..count).filter(|&axis| is_plane || Some(axis) != readout).collect());
        require!(
            matches!(axes[..], [_] | [_, _]) && axes.is_sorted_by(|a, b| a < b) && axes.iter().all(|&axis| axis < count),
            at "problem.undersample.axes", "must list one or two of the axes 0 to {}, in rising order", count - 1
        );
        require!((1.0..=1000.0).contains(&self.acceleration), at "problem.undersample.acceleration", "must be from 1 to 1000");
        require!(self.pattern != Pattern::Regular || self.acceleration.fract() == 0.0, at "problem.undersample.acceleration", "must be a whole number for a regular pattern");
        Ok(())
    }

    /// Which points of an image's k-space are kept.
    pub fn mask(&self, image: &[usize], random: &mut Generator) -> Result<Vec<bool>> {
        let shape = super::volume(image);
        let axes: Vec<_> = self.axes.iter().flatten().map(|axis| axis + 3 - image.len()).collect();
        let (rows, columns) = (if axes.len() == 2 { shape[axes[0]] } else { 1 }, shape[axes[axes.len() - 1]]);
        let plane = Plane { shape: [rows, columns], calibration: self.calibration.min(2 * rows.max(columns)) };
        let (count, block) = (
            ((rows * columns) as f64 / self.acceleration).ceil() as usize,
            rows.min(self.calibration) * columns.min(self.calibration),
        );
        require!(
            self.pattern == Pattern::Regular || block <= count,
            at "problem.undersample.calibration", "takes {block} of {} phase encodes, and an acceleration of {} leaves only {count}", rows * columns, self.acceleration
        );
        let kept = match self.pattern {
            Pattern::Regular => plane.regular(self.acceleration as isize),
            Pattern::VariableDensity => plane.variable_density(count, random),
            Pattern::PoissonDisc => plane.poisson_disc(count, random),
        };
        let keeps = |index: [usize; 3]| kept[axes.iter().fold(0, |entry, &axis| entry * shape[axis] + index[axis])];
        Ok((0..shape.iter().product()).map(|entry| keeps(unravel(entry, shape))).collect())
    }
}

/// The `[problem.radial]` table: spokes through the centre, each a golden angle on from the last.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Radial {
    /// Spokes through the centre of k-space.
    pub spokes: usize,
    /// Samples on each spoke.
    pub samples: usize,
}

impl Radial {
    pub fn points(self, shape: [usize; 3]) -> Vec<[f32; 3]> {
        let point = |index: usize| {
            let (sin, cos) = ((index / self.samples) as f64 * PI * (5f64.sqrt() - 1.0) / 2.0).sin_cos();
            let along = ((index % self.samples) as f64 - (self.samples / 2) as f64) / self.samples as f64;
            [0.0, (along * cos * shape[1] as f64) as f32, (along * sin * shape[2] as f64) as f32]
        };
        (0..self.spokes * self.samples).map(point).collect()
    }
}
