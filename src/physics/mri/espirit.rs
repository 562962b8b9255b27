//! Coil maps by ESPIRiT (Uecker and others, 2014).
//!
//! Patches of the calibration block span a subspace. In image space, the projector onto it is a
//! small matrix at each voxel, and the coils' sensitivities are its eigenvector of eigenvalue 1.

use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::matmul::triangular::matmul;
use faer::{Accum, Mat, Par};
use num_complex::{Complex32, Complex64};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::calibration::Block;
use super::coils::{Coils, eigenpairs, principal};
use super::encoding::unravel;
use super::fft::phase;
use super::wide::{WIDTH, Wide, lanes, splat, to_strips};
use crate::parallel::threads;
use crate::real::{narrow, widen};
use crate::simd::{Floats, Kernel, Level, Simd, vectorised};
use crate::{Result, require};

const POWER_ITERATIONS: usize = 30;
/// The most entries in a patch, over all coils. The work grows as its cube.
const MAX_PATCH: usize = 8192;

/// The `[problem.espirit]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// The most samples along each side of the calibration block.
    pub calibration: usize,
    /// The side of a patch: by default 6, or 4 in a volume.
    pub kernel: Option<usize>,
    /// Singular values below this fraction of the largest are noise.
    pub threshold: f64,
    /// Maps are zero where the eigenvalue is below this.
    pub crop: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { calibration: 24, kernel: None, threshold: 0.02, crop: 0.8 }
    }
}

impl Settings {
    pub fn validate(&self) -> Result<()> {
        require!((4..=256).contains(&self.calibration), at "problem.espirit.calibration", "must be from 4 to 256");
        require!(self.kernel.is_none_or(|side| (2..=self.calibration / 2).contains(&side)), at "problem.espirit.kernel", "must be from 2 to half of the calibration block's side");
        require!(self.threshold > 0.0 && self.threshold < 1.0, at "problem.espirit.threshold", "must lie between 0 and 1");
        require!((0.0..1.0).contains(&self.crop), at "problem.espirit.crop", "must be at least 0, and below 1");
        Ok(())
    }
}

/// Maps with a root-sum-of-squares of 1, and the phase of the coils' principal component removed.
pub fn maps(block: &Block, shape: [usize; 3], settings: &Settings) -> Result<Coils> {
    let (count, side) = (block.coils.len(), settings.kernel.unwrap_or(if shape[0] == 1 { 6 } else { 4 }));
    require!(
        (0..3).all(|axis| block.shape[axis] >= shape[axis].min(settings.calibration).min(6)),
        "espirit needs a fully sampled block at the centre of k-space, of 6 samples a side or better 24, and the largest is {:?}; give the maps as an array",
        &block.shape[usize::from(shape[0] == 1)..]
    );
    let kernel = block.shape.map(|len| side.min(len.div_ceil(2)));
    require!(
        count * kernel.iter().product::<usize>() <= MAX_PATCH,
        "{count} coils are too many for espirit with this kernel; set problem.virtual_coils"
    );
    let lags = kernel.map(|len| 2 * len - 1);
    let spectrum = projector(block, kernel, settings.threshold)?;
    let turn = |axis: usize, lag: usize, voxel: usize| {
        phase(
            -(lag as f64 - (kernel[axis] - 1) as f64) * (voxel as f64 - (shape[axis] / 2) as f64) / shape[axis] as f64,
        )
    };
    // Sums the series along its first axis, at one voxel of that axis.
    let reduce = |series: &[Complex32], axis: usize, voxel: usize| {
        let mut sums = vec![Complex32::ZERO; series.len() / lags[axis]];
        for (lag, terms) in series.chunks(sums.len()).enumerate() {
            let factor = turn(axis, lag, voxel);
            vectorised(
                #[inline(always)]
                || sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term),
            );
        }
        sums
    };
    let along_x: Vec<_> = (0..lags[2] * shape[2]).map(|entry| turn(2, entry / shape[2], entry % shape[2])).collect();
    let turns = to_strips(&along_x, shape[2]);
    let anchor: Vec<_> = principal(&block.coils)?[0].1.iter().map(|&value| narrow(value)).collect();

    let mut maps = vec![vec![Complex32::ZERO; shape.iter().product()]; count];
    let mut rows: Vec<_> = maps.iter_mut().map(|map| map.chunks_mut(shape[2])).collect();
    for z in 0..shape[0] {
        let plane = reduce(&spectrum, 0, z);
        let tasks = (0..shape[1]).map(|y| (y, rows.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>()));
        threads::each(shape[1] * shape[2] * count * count, tasks, |(y, maps)| {
            Level::current().run(Row {
                series: &reduce(&plane, 1, y),
                turns: &turns,
                anchor: &anchor,
                crop: settings.crop as f32,
                maps,
            });
        });
    }
    require!(
        maps[0].iter().any(|value| *value != Complex32::ZERO),
        "espirit found no signal; is k-space centred? A lower problem.espirit.crop or threshold keeps more"
    );
    Ok(maps)
}

/// The Fourier series of the voxels' matrices, as (lag z, lag y, lag x, coil, coil).
fn projector(block: &Block, kernel: [usize; 3], threshold: f64) -> Result<Vec<Complex32>> {
    let (count, taps) = (block.coils.len(), kernel.iter().product::<usize>());
    let corners = [0, 1, 2].map(|axis| block.shape[axis] - kernel[axis] + 1);
    let offset = |index: usize, within: [usize; 3], of: [usize; 3]| {
        let [z, y, x] = unravel(index, within);
        (z * of[1] + y) * of[2] + x
    };
    let tap_offsets: Vec<_> =
        (0..taps * count).map(|entry| (entry % count, offset(entry / count, kernel, block.shape))).collect();
    let corner_offsets: Vec<_> =
        (0..corners.iter().product()).map(|corner| offset(corner, corners, block.shape)).collect();
    let patches = Mat::from_fn(taps * count, corner_offsets.len(), |entry, corner| {
        widen(block.coils[tap_offsets[entry].0][tap_offsets[entry].1 + corner_offsets[corner]])
    });
    let (mut gram, [lower, full]) = (Mat::zeros(taps * count, taps * count), [TriangularLower, Rectangular]);
    matmul(&mut gram, lower, Accum::Replace, &patches, full, patches.adjoint(), full, Complex64::ONE, Par::Seq);
    let mut pairs = eigenpairs(&gram)?;
    let floor = threshold * threshold * pairs[0].0;
    pairs.retain(|pair| pair.0 > floor);
    let basis = Mat::from_fn(taps * count, pairs.len(), |entry, vector| pairs[vector].1[entry]);
    let projector = &basis * basis.adjoint();

    let lags = kernel.map(|len| 2 * len - 1);
    let mut series = vec![Complex64::ZERO; lags.iter().product::<usize>() * count * count];
    for (a, b) in (0..taps * taps).map(|pair| (pair % taps, pair / taps)) {
        let lag = offset(taps - 1, kernel, lags) + offset(a, kernel, lags) - offset(b, kernel, lags);
        for (pair, sum) in series[lag * count * count..][..count * count].iter_mut().enumerate() {
            *sum += projector[(a * count + pair / count, b * count + pair % count)];
        }
    }
    Ok(series.into_iter().map(|sum| narrow(sum / taps as f64)).collect())
}

/// The leading eigenvectors along one row of voxels, with a voxel in each lane.
struct Row<'a> {
    /// (lag x, coil, coil)
    series: &'a [Complex32],
    /// For each strip, each lag's phases.
    turns: &'a [Wide],
    anchor: &'a [Complex32],
    crop: f32,
    maps: Vec<&'a mut [Complex32]>,
}

impl Kernel for Row<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let (count, zero, tiny) = (self.anchor.len(), splat(simd, Complex32::ZERO), simd.splat(1e-30));
        let (mut matrix, mut vector, mut next) = (vec![zero; count * count], vec![zero; count], vec![zero; count]);
        let mut found = vec![Wide::default(); count];
        for (strip, turns) in self.turns.chunks(self.series.len() / matrix.len()).enumerate() {
            for lane in lanes::<S>() {
                matrix.fill(zero);
                for (turn, terms) in turns.iter().zip(self.series.chunks(count * count)) {
                    let turn = turn.load(simd, lane);
                    for (sum, &term) in matrix.iter_mut().zip(terms) {
                        *sum = sum.plus_product(turn, splat(simd, term));
                    }
                }
                for (entry, &start) in vector.iter_mut().zip(self.anchor) {
                    *entry = splat(simd, start);
                }
                let mut eigenvalue = tiny;
                for _ in 0..POWER_ITERATIONS {
                    let mut squares = tiny;
                    for (next, row) in next.iter_mut().zip(matrix.chunks_exact(count)) {
                        let mut sum = zero;
                        for (&entry, &value) in row.iter().zip(&vector) {
                            sum = sum.plus_product(entry, value);
                        }
                        (*next, squares) = (sum, squares + sum.norm_squared());
                    }
                    eigenvalue = squares.sqrt();
                    let inverse = simd.splat(1.0) / eigenvalue;
                    for (value, next) in vector.iter_mut().zip(&next) {
                        *value = next.scaled(inverse);
                    }
                }
                // The matrix is positive semi-definite, so the iterate stays in phase with its start.
                let kept = eigenvalue.if_less(simd.splat(self.crop), zero.re, simd.splat(1.0));
                for (found, value) in found.iter_mut().zip(&vector) {
                    found.store(simd, lane, value.scaled(kept));
                }
            }
            for (map, found) in self.maps.iter_mut().zip(&found) {
                map[strip * WIDTH..].iter_mut().zip(0..WIDTH).for_each(|(value, lane)| *value = found.get(lane));
            }
        }
    }
}
