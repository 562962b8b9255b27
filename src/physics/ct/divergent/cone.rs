//! Rays in three dimensions: the loops over tiles, views and threads.

use std::ops::Range;

use ndarray::{ArrayView3, ArrayViewMut3, Axis};

use super::geometry::Geometry;
use super::interpolate;
use super::line::PAD;
use super::tile::{Tile, column_stride};
use super::transpose::{AddTransposed, matrix, matrix_mut};
use super::view::{View, Voxels};
use crate::parallel::threads;
use crate::physics::Linear;
use crate::simd::{Aligned, Level, vectorised};

/// Detector columns in one task of a forward projection on several threads.
const COLUMNS: usize = 64;

/// The projector of a (slice, row, column) volume into (view, row, column) frames.
pub struct Cone {
    shape: [usize; 3],
    detector: [usize; 2],
    /// Each view, and whether the faster kernel suits it.
    views: Vec<(View, bool)>,
    level: Level,
    /// A batch's frames, column by column.
    columns: Aligned,
    tiles: Vec<Tile>,
}

/// Some pixels of one view. The kernels' frames start with the column `columns.start`.
#[derive(Clone)]
pub struct Patch<'a> {
    pub view: &'a View,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub stride: usize,
}

/// The kernels that add a tile's projection to a patch, and its transpose to the tile.
pub struct Forward<'a, const UPRIGHT: bool> {
    pub tile: &'a Tile,
    pub patch: Patch<'a>,
    pub frame: &'a mut [f32],
}

pub struct Back<'a, const UPRIGHT: bool> {
    pub tile: &'a mut Tile,
    pub patch: Patch<'a>,
    /// With the zeros that lead its first column.
    pub frame: &'a [f32],
}

impl Cone {
    pub fn new(geometry: &Geometry, level: Level) -> Self {
        let views = geometry.views().into_iter().map(|view| (view, view.is_upright(geometry.detector))).collect();
        let (shape, detector) = (geometry.shape, geometry.detector);
        Self { shape, detector, views, level, columns: Aligned::default(), tiles: Vec::new() }
    }

    /// The bytes that it holds for each view of a batch.
    pub fn bytes_per_view([rows, bins]: [usize; 2]) -> usize {
        4 * bins * column_stride(rows)
    }

    fn boxes(&self) -> Vec<Voxels> {
        let tile = Tile::shape_for(self.shape[0]);
        let cuts = |axis: usize| {
            let len = self.shape[axis];
            (0..len).step_by(tile[axis]).map(move |start| start..len.min(start + tile[axis]))
        };
        let rows = cuts(0).flat_map(|z| cuts(1).map(move |y| (y, z.clone())));
        rows.flat_map(|(y, z)| cuts(2).map(move |x| [x, y.clone(), z.clone()])).collect()
    }

    /// Adds to each voxel the value where it falls on the detector, over its squared depth, as FDK needs.
    pub fn interpolate(&mut self, views: &[usize], frames: &[f32], volume: &mut [f32]) {
        self.pull_back(views, frames, false, volume);
    }

    fn pull_back(&mut self, views: &[usize], frames: &[f32], is_matched: bool, volume: &mut [f32]) {
        let ([rows, bins], level, boxes) = (self.detector, self.level, self.boxes());
        let stride = column_stride(rows);
        let columns = self.columns.cleared(PAD + views.len() * bins * stride);
        let tasks = columns[PAD..].chunks_mut(bins * stride).zip(frames.chunks(rows * bins)).zip(views);
        threads::each(4 * frames.len(), tasks, |((columns, frame), &view)| {
            let mut band = Vec::new();
            for (part, first) in frame.chunks(PAD * bins).zip((0..).step_by(PAD)) {
                part.clone_into(&mut band);
                if is_matched {
                    scale_by_lengths(&self.views[view].0, first, bins, &mut band);
                }
                let height = part.len() / bins;
                let to = matrix_mut(&mut columns[first..], [bins, height], stride);
                level.run(AddTransposed { from: matrix(&band, [height, bins], bins), to });
            }
        });

        let (work, [depth, height, width]) = (volume.len() * views.len(), Tile::shape_for(self.shape[0]));
        let mut volume = ArrayViewMut3::from_shape(self.shape, volume).expect("the volume fits the geometry");
        let mut layers: Vec<_> = volume.axis_chunks_iter_mut(Axis(0), depth).collect();
        let mut bands: Vec<_> =
            layers.iter_mut().flat_map(|layer| layer.axis_chunks_iter_mut(Axis(1), height)).collect();
        let parts = bands.iter_mut().flat_map(|band| band.axis_chunks_iter_mut(Axis(2), width));
        threads::each(work, parts.zip(&boxes), |(part, voxels)| {
            let tile = &mut Tile::default();
            tile.reset(voxels);
            for (index, (view, is_upright)) in views.iter().map(|&view| &self.views[view]).enumerate() {
                let frame = &self.columns[index * bins * stride..][..PAD + bins * stride];
                let [rows, columns] = view.shadow(voxels, self.detector);
                let (from, patch) = (&frame[columns.start * stride..], Patch { view, rows, columns, stride });
                match (is_matched, is_upright) {
                    (false, &is_upright) => level.run(interpolate::Back { tile, view, is_upright, frame, stride }),
                    _ if patch.rows.is_empty() => {}
                    (true, true) => level.run(Back::<true> { tile, patch, frame: from }),
                    (true, false) => level.run(Back::<false> { tile, patch, frame: from }),
                }
            }
            tile.add_to(part, level);
        });
    }
}

fn scale_by_lengths(view: &View, first_row: usize, bins: usize, rows: &mut [f32]) {
    vectorised(
        #[inline(always)]
        || {
            for (values, row) in rows.chunks_mut(bins).zip(first_row..) {
                view.scale_by_lengths(row, values);
            }
        },
    );
}

impl Linear<f32> for Cone {
    fn forward(&mut self, volume: &[f32], views: &[usize], frames: &mut [f32]) {
        let (detector @ [rows, bins], level, boxes) = (self.detector, self.level, self.boxes());
        let (stride, width) = (column_stride(rows), if threads::count() == 1 { bins } else { COLUMNS });
        let volume = ArrayView3::from_shape(self.shape, volume).expect("the volume fits the geometry");
        let columns = self.columns.cleared(views.len() * bins * stride);
        self.tiles.resize_with(threads::count(), Tile::default);
        // Each pixel takes the tiles in order, so the sums do not depend on the threads.
        for boxes in boxes.chunks(self.tiles.len()) {
            let (tiles, work) = (&mut self.tiles[..boxes.len()], volume.len().min(boxes.len() << 17));
            threads::each(work, tiles.iter_mut().zip(boxes), |(tile, voxels)| tile.load(volume, voxels, level));
            let tasks = columns.chunks_mut(bins * stride).zip(views).flat_map(|(frame, &view)| {
                frame.chunks_mut(width * stride).zip((0..).step_by(width)).map(move |(part, first)| (view, first, part))
            });
            threads::each(work * views.len(), tasks, |(view, first, part)| {
                let (view, is_upright) = &self.views[view];
                for tile in &*tiles {
                    let [rows, columns] = view.shadow(&tile.voxels, detector);
                    let columns = columns.start.max(first)..columns.end.min(first + width);
                    if rows.is_empty() || columns.is_empty() {
                        continue;
                    }
                    let frame = &mut part[(columns.start - first) * stride..];
                    let patch = Patch { view, rows, columns, stride };
                    if *is_upright {
                        level.run(Forward::<true> { tile, patch, frame });
                    } else {
                        level.run(Forward::<false> { tile, patch, frame });
                    }
                }
            });
        }
        let (work, tasks) = (4 * frames.len(), frames.chunks_mut(rows * bins).zip(columns.chunks(bins * stride)));
        threads::each(work, tasks.zip(views), |((frame, columns), &view)| {
            frame.fill(0.0);
            let from = matrix(columns, [bins, rows], stride);
            level.run(AddTransposed { from, to: matrix_mut(frame, detector, bins) });
            scale_by_lengths(&self.views[view].0, 0, bins, frame);
        });
    }

    fn adjoint(&mut self, views: &[usize], frames: &[f32], volume: &mut [f32]) {
        self.pull_back(views, frames, true, volume);
    }
}
