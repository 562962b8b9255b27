//! Total variation and its relatives, as stencils.

use std::f64::consts::FRAC_1_SQRT_2;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Analysis;
use super::compact_tv::CompactTv;
use super::differences::Operation;
use super::stencil::{Stencil, Term};
use crate::config::Config;
use crate::field::Grid;
use crate::{Real, Result, require};

/// The voxels from which a volume's dual is compact by default.
const LARGE: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Boundary {
    /// Forward differences, and none across the far edge.
    Free,
    /// Backward differences, with a zero before the first entry of each axis.
    Zero,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TvSettings {
    /// In the solution's units. Above zero, TV has a gradient.
    pub smoothing: f64,
    /// If false, each axis has a norm of its own.
    pub isotropic: bool,
    /// The axes to take differences along, the slowest being 0; by default, all.
    pub axes: Option<Vec<usize>>,
    /// Keep a volume's dual in 16 bits, to 2e-5 of the weight. It is the default from 2^20 voxels.
    pub compact: Option<bool>,
    /// What the differences take to lie beyond the edge.
    pub boundary: Boundary,
}

impl Default for TvSettings {
    fn default() -> Self {
        Self { smoothing: 0.0, isotropic: true, axes: None, compact: None, boundary: Boundary::Free }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TgvSettings {
    /// The second-order term's weight over the first-order term's.
    pub ratio: f64,
    /// The axes to take differences along, the slowest being 0; by default, all.
    pub axes: Option<Vec<usize>>,
}

impl Default for TgvSettings {
    fn default() -> Self {
        Self { ratio: 2.0, axes: None }
    }
}

/// The axes that have neighbours, each with the smallest spacing over its own.
fn scaled_axes(grid: &Grid, chosen: Option<&[usize]>) -> Vec<(usize, f64)> {
    let axes =
        (0..grid.shape.len()).filter(|axis| grid.shape[*axis] > 1 && chosen.is_none_or(|axes| axes.contains(axis)));
    let smallest = axes.clone().map(|axis| grid.spacing[axis]).fold(f64::INFINITY, f64::min);
    axes.map(|axis| (axis, smallest / grid.spacing[axis])).collect()
}

/// TV as the table at `key` asks for it.
pub fn build<T: Real>(settings: &TvSettings, config: &Config, key: &str, grid: &Grid) -> Result<Box<dyn Analysis<T>>> {
    require!(settings.smoothing >= 0.0 && settings.smoothing.is_finite(), at format!("{key}.smoothing"), "must not be negative");
    // Split Bregman applies K without the projection, so what it stores has no bound.
    let is_bounded = config.word("solver.method").is_none_or(|method| method != "split-bregman");
    let axes = scaled_axes(grid, settings.axes.as_deref());
    let is_plain = settings.isotropic && settings.smoothing == 0.0 && settings.boundary == Boundary::Free;
    let can_be_compact = is_bounded && is_plain && grid.components == 1 && axes.len() == 3;
    require!(
        can_be_compact || settings.compact != Some(true),
        at format!("{key}.compact"), "needs isotropic TV of a real volume, with no smoothing and a free boundary, under any method but split-bregman"
    );
    if settings.compact.unwrap_or(can_be_compact && grid.voxels() >= LARGE) {
        return Ok(Box::new(CompactTv::new(tv(grid, settings), [0, 1, 2].map(|axis| axes[axis].1))));
    }
    Ok(Box::new(tv(grid, settings)))
}

/// The sum of sqrt(|D x|^2 + smoothing^2). Its dual holds one solution for each axis.
fn tv(grid: &Grid, settings: &TvSettings) -> Stencil {
    let rows = |(axis, factor): (usize, f64)| {
        (0..grid.components).map(move |channel| match settings.boundary {
            Boundary::Free => vec![Term { channel, operation: Operation::Forward(axis), factor }],
            Boundary::Zero => vec![
                Term { channel, operation: Operation::Identity, factor },
                Term { channel, operation: Operation::Previous(axis), factor: -factor },
            ],
        })
    };
    let mut stencil = Stencil::new(settings.smoothing, 0);
    if settings.isotropic {
        stencil.add_group(scaled_axes(grid, settings.axes.as_deref()).into_iter().flat_map(rows), 1.0);
    } else {
        scaled_axes(grid, settings.axes.as_deref()).into_iter().for_each(|axis| stencil.add_group(rows(axis), 1.0));
    }
    stencil
}

/// Second-order TGV (Bredies, Kunisch and Pock, 2010): the least, over a vector field w, of
/// sum |D x - w| + ratio sum |E w|, where E is the symmetrised backward difference, -D'.
/// w takes the solution's channels from `first_channel` on.
pub fn tgv(grid: &Grid, settings: &TgvSettings, first_channel: usize) -> Stencil {
    let axes = scaled_axes(grid, settings.axes.as_deref());
    let w = |component: usize, a: usize| first_channel + component * axes.len() + a;
    let (mut first_order, mut second_order) = (Vec::new(), Vec::new());
    for component in 0..grid.components {
        let backward = |of: usize, along: usize, factor: f64| Term {
            channel: w(component, of),
            operation: Operation::Transposed(axes[along].0),
            factor: -factor * axes[along].1,
        };
        for (a, &(axis, factor)) in axes.iter().enumerate() {
            first_order.push(vec![
                Term { channel: component, operation: Operation::Forward(axis), factor },
                Term { channel: w(component, a), operation: Operation::Identity, factor: -1.0 },
            ]);
            second_order.push(vec![backward(a, a, 1.0)]);
            // An off-diagonal entry of the symmetric matrix counts twice in its norm.
            second_order.extend((0..a).map(|b| vec![backward(a, b, FRAC_1_SQRT_2), backward(b, a, FRAC_1_SQRT_2)]));
        }
    }
    let mut stencil = Stencil::new(0.0, grid.components * axes.len());
    stencil.add_group(first_order, 1.0);
    stencil.add_group(second_order, settings.ratio);
    stencil
}

/// The sum of the moduli of a complex solution.
pub fn moduli(grid: &Grid) -> Stencil {
    let mut stencil = Stencil::new(0.0, 0);
    stencil.add_group(
        (0..grid.components).map(|channel| vec![Term { channel, operation: Operation::Identity, factor: 1.0 }]),
        1.0,
    );
    stencil
}
