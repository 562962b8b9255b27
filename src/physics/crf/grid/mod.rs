//! A grid CRF for denoising binary images. A block is a run of an image's rows.
//!
//! With spins s = -1 or 1 and noisy values v, twice the log-probability of a labelling is, up to a constant,
//! sum_i s_i (w0 + w1 v_i) + sum_ij s_i s_j (w2 + w3 |v_i - v_j|), over neighbours ij. Given its
//! neighbours, a pixel's log-odds are linear in w, so the pseudo-likelihood (Besag, 1975) is a
//! logistic regression.

pub mod belief;
mod images;
mod kind;

use std::ops::Range;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::images::{Generated, Images};
use self::kind::Denoiser;
pub(super) use self::kind::apply;
use super::SHARED;
use crate::error::Blame;
use crate::field::{Data, DataField, Grid};
use crate::formats::ArraySpec;
use crate::formats::sparse::Sparse;
use crate::loss::logistic::Logistic;
use crate::physics::regression::design::{Design, WithDiagonal};
use crate::physics::regression::fit::{DATA, TEST, cut, deal};
use crate::physics::regression::matrix::Matrix;
use crate::physics::{Model, Problem, Setup};
use crate::{Result, require};

const FEATURES: [&str; 4] = ["bias", "value", "agreement", "agreement x contrast"];

/// The `[problem]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// Noisy images as (image, y, x) or (y, x), or `"generated"`.
    pub data: Option<ArraySpec>,
    /// The clean, binary images.
    pub labels: Option<ArraySpec>,
    /// Held-out noisy images to score.
    pub test: Option<ArraySpec>,
    /// The held-out clean images.
    pub test_labels: Option<ArraySpec>,
    /// Rows of pixels in a block, the unit of sampling.
    pub block_rows: Option<usize>,
    /// The size and noise of the built-in data.
    pub generated: Option<Generated>,
}

/// What multiplies each weight in the log-odds of a pixel, given its clean neighbours.
fn features(noisy: &[f64], clean: &[f64], width: usize, pixel: usize) -> [f64; 4] {
    let neighbours = [
        pixel.checked_sub(1).filter(|_| !pixel.is_multiple_of(width)),
        Some(pixel + 1).filter(|next| !next.is_multiple_of(width)),
        pixel.checked_sub(width),
        Some(pixel + width).filter(|&below| below < noisy.len()),
    ];
    neighbours.into_iter().flatten().fold([1.0, noisy[pixel], 0.0, 0.0], |[bias, value, agreement, contrast], other| {
        let spin = 2.0 * clean[other] - 1.0;
        [bias, value, agreement + spin, contrast + spin * (noisy[pixel] - noisy[other]).abs()]
    })
}

/// The features and the labels of the pixels in some runs of the stack's rows.
fn tabulate(images: &Images, runs: impl Iterator<Item = Range<usize>>) -> Result<(Sparse, Vec<f64>)> {
    let [_, height, width] = images.shape;
    let (mut table, mut labels, mut held) = (Sparse::new(FEATURES.len()), Vec::new(), (usize::MAX, Default::default()));
    for row in runs.flatten() {
        if held.0 != row / height {
            held = (row / height, images.read(row / height)?);
        }
        let (noisy, clean) = &held.1;
        let pixels = row % height * width..(row % height + 1) * width;
        pixels.clone().for_each(|pixel| table.push_row(features(noisy, clean, width, pixel).into_iter().enumerate()));
        labels.extend(&clean[pixels]);
    }
    Ok((table, labels))
}

pub(super) fn build(setup: &Setup<'_>) -> Result<Problem<f64>> {
    let (config, comm) = (setup.config, setup.comm);
    let mut settings: Settings = config.read_without("problem", &SHARED)?;
    let mut open = |keys: [&str; 2], is_new: bool| {
        let images = Images::open(config, keys, &mut settings.generated, is_new, setup.seed)?;
        require!(images.clean.is_some(), at keys[1], "is missing; name the clean images");
        Ok(images)
    };
    let images = comm.agree(open(DATA, false))?;
    require!(config.has(TEST[0]) || !config.has(TEST[1]), at TEST[1], "needs problem.test");
    let held_out = comm.agree(config.has(TEST[0]).then(|| open(TEST, true)).transpose())?;
    let own_tests = held_out
        .iter()
        .flat_map(|images| (comm.rank()..images.shape[0]).step_by(comm.size()).map(|image| images.read(image)));
    let test = comm.agree(own_tests.collect::<Result<Vec<_>>>()).at(TEST[0])?;

    let [count, height, width] = images.shape;
    let blocks = cut(0..count * height, &mut settings.block_rows).at("problem.block_rows")?;
    let layout = deal(setup, &blocks.iter().map(|rows| rows.len() * width).collect::<Vec<_>>())?;
    let own = layout.local_blocks().into_iter().map(|block| blocks[block].clone());
    let (table, labels) = comm.agree(tabulate(&images, own)).at(DATA[0])?;
    config.record("problem", &settings);
    // The count and the sum of the noisy values that are off, and of those that are on.
    let mut sums = [[0.0; 2]; 2];
    for (pixel, &label) in labels.iter().enumerate() {
        let value = table.row(pixel).find(|entry| entry.0 == 1).map_or(0.0, |entry| entry.1);
        let [count, sum] = &mut sums[label as usize];
        (*count, *sum) = (*count + 1.0, *sum + value);
    }
    comm.sum_all(sums.as_flattened_mut());
    require!(sums.iter().all(|[count, _]| *count > 0.0), at DATA[1], "must have some pixels that are on, and some that are off");

    let mut observed = DataField::zeros(&layout);
    observed.local_mut().copy_from_slice(&labels);
    let matrix = Matrix::from_sparse(table);
    let bytes = comm.max(matrix.bytes() as f64) as usize;
    let design = Design::new(matrix, 1, false, &layout, 0);
    let physics = WithDiagonal::new(design.diagonal(), design, &layout);
    let mut problem =
        Problem::new(Model::new(physics, &Rc::new(Grid::new(&[FEATURES.len()], comm)), &layout), Data::new(observed));
    problem.description.summary = vec![format!("grid crf: {count} images of {height} x {width}, by pseudo-likelihood")];
    (problem.description.axes, problem.description.workspace_bytes) = (vec!["weight"], bytes);
    problem.loss = Some(Box::new(Logistic));
    problem.kind = Box::new(Denoiser {
        means: sums.map(|[count, sum]| sum / count),
        test_shape: held_out.map(|images| images.shape),
        test,
    });
    Ok(problem)
}
