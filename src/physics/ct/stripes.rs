//! Removing stripes, which become rings, by sorting (Vo, Atwood and Drakopoulos, Opt. Express 26, 2018).
//!
//! Neighbouring columns see much the same values, only at other angles. Once each column is sorted
//! along the views, what sets one apart is its pixel's fault, and a median across columns removes it.

use super::repair::fill_gaps;
use crate::field::{DataField, Split};
use crate::parallel::threads;

/// Removes stripes up to `width` columns wide from each of this rank's `rows`. Collective.
pub fn remove(data: &mut DataField<f32>, split: Split, [rows, bins]: [usize; 2], width: usize) {
    let layout = data.layout().clone();
    let (own, group) = (layout.local_blocks(), if split == Split::Slab { threads::count() } else { 1 });
    for first in (0..rows).step_by(group) {
        let mut sinograms = vec![vec![0.0; layout.blocks() * bins]; group.min(rows - first)];
        for (sinogram, row) in sinograms.iter_mut().zip(first..) {
            own.iter().for_each(|&view| {
                sinogram[view * bins..][..bins].copy_from_slice(&data.block(view)[row * bins..][..bins])
            });
            if split == Split::Data {
                layout.comm.sum_all(sinogram);
            }
        }
        threads::each(64 * layout.blocks() * bins, sinograms.iter_mut(), |sinogram| filter(sinogram, bins, width));
        for (sinogram, row) in sinograms.iter().zip(first..) {
            for &view in &own {
                let pairs = data.block_mut(view)[row * bins..][..bins].iter_mut().zip(&sinogram[view * bins..]);
                pairs.filter(|(old, _)| !old.is_nan()).for_each(|(old, new)| *old = *new);
            }
        }
    }
}

fn filter(sinogram: &mut [f32], bins: usize, width: usize) {
    sinogram.chunks_mut(bins).for_each(fill_gaps);
    let sorted = |bin: usize| {
        let mut column: Vec<_> = sinogram[bin..].iter().step_by(bins).copied().zip(0u32..).collect();
        column.sort_by(|a, b| a.0.total_cmp(&b.0));
        column
    };
    let columns: Vec<_> = (0..bins).map(sorted).collect();
    for place in 0..sinogram.len() / bins {
        // Column `index - width`, mirrored at the edges.
        let value = |index: usize| columns[(bins - 1) - index.abs_diff(width).abs_diff(bins - 1)][place].0;
        let mut window: Vec<_> = (0..2 * width).map(value).collect();
        window.sort_by(f32::total_cmp);
        for (bin, column) in columns.iter().enumerate() {
            let (entering, leaving) = (value(bin + 2 * width), value(bin));
            window.insert(window.partition_point(|&held| held < entering), entering);
            sinogram[column[place].1 as usize * bins + bin] = window[width];
            window.remove(window.partition_point(|&held| held < leaving));
        }
    }
}
