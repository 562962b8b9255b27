//! The parallel-beam projector, with Joseph's weights (IEEE Trans. Med. Imaging 1, 1982).
//!
//! Voxel (row, column) falls on detector position k = origin + across column + down row. With
//! m = max(|across|, |down|), its weight in bin j is (dx dy / (pixel m)) max(0, 1 - |j - k| / m).
//! Going along a ray, that is linear interpolation between two voxels; going from a voxel, it is a
//! triangle filter on the detector. So both directions gather, and neither scatters.

mod back;
mod forward;
mod window;

use ndarray::{ArrayView3, ArrayViewMut3, Axis};

use crate::parallel::threads;
use crate::simd::Level;

/// Slices that share one computation of the weights.
const SLICE_GROUP: usize = 4;

/// One slice's grid and one detector row.
#[derive(Clone, Debug)]
pub struct Geometry {
    /// Rows and columns of voxels.
    pub shape: [usize; 2],
    /// Between rows, and between columns.
    pub spacing: [f64; 2],
    pub bins: usize,
    pub pixel_size: f64,
    /// The bin that the axis falls on.
    pub centre: f64,
    /// In radians.
    pub angles: Vec<f64>,
}

/// Where one view puts the voxels, in bins.
#[derive(Clone, Copy, Debug)]
struct View {
    origin: f64,
    across: f64,
    down: f64,
    /// The triangle's half-width, and its peak.
    half_width: f64,
    weight: f64,
}

pub struct Projector {
    shape: [usize; 2],
    bins: usize,
    views: Vec<View>,
    level: Level,
}

impl Projector {
    pub fn new(geometry: &Geometry, level: Level) -> Self {
        let Geometry { shape: [rows, columns], spacing: [dy, dx], pixel_size, .. } = *geometry;
        let view = |angle: &f64| {
            let (across, down) = (dx * angle.cos() / pixel_size, -dy * angle.sin() / pixel_size);
            let half_width = across.abs().max(down.abs());
            let origin = geometry.centre - (across * (columns - 1) as f64 + down * (rows - 1) as f64) / 2.0;
            View { origin, across, down, half_width, weight: dx * dy / (pixel_size * half_width) }
        };
        Self { shape: geometry.shape, bins: geometry.bins, views: geometry.angles.iter().map(view).collect(), level }
    }

    /// A projector whose `back` interpolates linearly between bins, as FBP needs.
    pub fn interpolating(geometry: &Geometry, level: Level) -> Self {
        let mut projector = Self::new(geometry, level);
        projector.views.iter_mut().for_each(|view| (view.half_width, view.weight) = (1.0, 1.0));
        projector
    }

    /// How many parts to cut each group of slices into, so that every thread has work.
    fn parts(slices: usize) -> usize {
        let groups = slices.div_ceil(SLICE_GROUP);
        if groups >= 4 * threads::count() { 1 } else { threads::count() }
    }

    fn chosen(&self, views: &[usize]) -> Vec<View> {
        views.iter().map(|&view| self.views[view]).collect()
    }

    /// Projects a (slice, row, column) `volume` into a (view, slice, bin) `sinogram`.
    pub fn forward(&self, volume: &[f32], views: &[usize], sinogram: &mut [f32]) {
        let [rows, columns] = self.shape;
        let (slices, views) = (volume.len() / (rows * columns), self.chosen(views));
        let work = volume.len() * views.len() / 4;
        let mut sinogram =
            ArrayViewMut3::from_shape((views.len(), slices, self.bins), sinogram).expect("the sinogram fits the views");
        let views_per_task = views.len().div_ceil(Self::parts(slices)).max(1);
        let mut groups: Vec<_> = sinogram.axis_chunks_iter_mut(Axis(1), SLICE_GROUP).collect();
        let tasks = groups.iter_mut().zip(volume.chunks(SLICE_GROUP * rows * columns)).flat_map(|(group, slices)| {
            let parts = group.axis_chunks_iter_mut(Axis(0), views_per_task).zip(views.chunks(views_per_task));
            parts.map(move |(sinogram, views)| forward::Forward { slices, shape: self.shape, views, sinogram })
        });
        threads::each(work, tasks, |task| self.level.run(task));
    }

    /// Adds the transpose of [`Projector::forward`] to `volume`.
    pub fn back(&self, views: &[usize], sinogram: &[f32], volume: &mut [f32]) {
        let [rows, columns] = self.shape;
        let (slices, views) = (volume.len() / (rows * columns), &self.chosen(views));
        let work = volume.len() * views.len() / 4;
        let sinogram =
            ArrayView3::from_shape((views.len(), slices, self.bins), sinogram).expect("the sinogram fits the views");
        let mut volume =
            ArrayViewMut3::from_shape((slices, rows, columns), volume).expect("the volume is whole slices");
        let rows_per_task = rows.div_ceil(Self::parts(slices)).next_multiple_of(back::TILE);
        let mut groups: Vec<_> = volume.axis_chunks_iter_mut(Axis(0), SLICE_GROUP).collect();
        let tasks =
            groups.iter_mut().zip(sinogram.axis_chunks_iter(Axis(1), SLICE_GROUP)).flat_map(|(group, sinogram)| {
                let bands = group.axis_chunks_iter_mut(Axis(1), rows_per_task).enumerate();
                bands.map(move |(index, band)| back::Back { views, sinogram, first_row: index * rows_per_task, band })
            });
        threads::each(work, tasks, |task| self.level.run(task));
    }
}
