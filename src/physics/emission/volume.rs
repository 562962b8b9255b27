//! Where the voxels lie in the scanner, in mm and with STIR's axes.

use std::ops::Range;

use super::columns::BORDER;
use crate::formats::interfile::Modality;

#[derive(Clone, Debug)]
pub struct Volume {
    /// (z, y, x), as are the arrays below.
    pub shape: [usize; 3],
    pub spacing: [f64; 3],
    /// The first voxel's middle, from the middle of the scanner.
    pub first: [f64; 3],
    /// A (y, x) image, which stands for every z.
    pub is_flat: bool,
    /// Voxels further than this from the axis are outside the field of view.
    pub radius: f64,
}

/// The first voxel's position in an Interfile header, for an image that is not offset.
pub fn nominal_first(shape: [usize; 3], spacing: [f64; 3]) -> [f64; 3] {
    [0.0, -((shape[1] / 2) as f64) * spacing[1], -((shape[2] / 2) as f64) * spacing[2]]
}

impl Volume {
    /// A volume that is all seen. As in STIR, it is centred, except that in PET the axis runs through
    /// the middle of voxel n / 2 even if n is even.
    pub fn new(modality: Modality, shape: [usize; 3], spacing: [f64; 3], offset: [f64; 3]) -> Self {
        let first = std::array::from_fn(|axis| match (modality, axis) {
            (Modality::Pet, 1 | 2) => offset[axis] + nominal_first(shape, spacing)[axis],
            _ => offset[axis] - (shape[axis] - 1) as f64 / 2.0 * spacing[axis],
        });
        Self { shape, spacing, first, is_flat: false, radius: f64::INFINITY }
    }

    /// Keeps only the widest cylinder about the axis that the volume holds.
    pub fn within_cylinder(mut self) -> Self {
        let reach =
            |axis: usize| (-self.first[axis]).min(self.position(axis, self.shape[axis] - 1)) + self.spacing[axis] / 2.0;
        self.radius = reach(1).min(reach(2)).max(0.0);
        self
    }

    pub fn position(&self, axis: usize, index: usize) -> f64 {
        self.first[axis] + index as f64 * self.spacing[axis]
    }

    /// The voxels of row `y` that are in the field of view.
    pub fn seen(&self, y: usize) -> Range<usize> {
        let squared = self.radius.powi(2) - self.position(1, y).powi(2);
        if squared < 0.0 {
            return 0..0;
        }
        let index = |x: f64| (x - self.first[2]) / self.spacing[2];
        let end = ((index(squared.sqrt()) + 1.0) as usize).min(self.shape[2]);
        (index(-squared.sqrt()).ceil() as usize).min(end)..end
    }

    /// The line (x, y) = `offset` (cos p, sin p) + a (sin p, -cos p), for the angle p.
    pub fn line(&self, angle: f64, offset: f64) -> Line {
        let (sin, cos) = angle.sin_cos();
        let index = |axis: usize, mm: f64| (mm - self.first[axis]) / self.spacing[axis] + BORDER as f64;
        Line {
            at_zero: [index(1, offset * sin), index(2, offset * cos)],
            per_mm: [-cos / self.spacing[1], sin / self.spacing[2]],
        }
    }

    /// The interval of a outside which interpolation along a line gives zero, or which lies beyond
    /// `radius` from the axis. It is empty if its ends are in the wrong order.
    pub fn chord(&self, line: &Line, offset: f64, radius: f64) -> (f64, f64) {
        let half = (radius * radius - offset * offset).max(0.0).sqrt();
        let (mut start, mut end) = (-half, half);
        for axis in 0..2 {
            let edges = [BORDER - 1, BORDER + self.shape[axis + 1]].map(|edge| edge as f64 - line.at_zero[axis]);
            if line.per_mm[axis].abs() < 1e-12 && edges[0] < 0.0 && edges[1] > 0.0 {
                continue;
            }
            let [one, other] = edges.map(|edge| edge / line.per_mm[axis]);
            (start, end) = (start.max(one.min(other)), end.min(one.max(other)));
        }
        if half > 0.0 && start <= end { (start, end) } else { (1.0, -1.0) }
    }

    /// The distance from the axis beyond which interpolation between seen voxels gives zero.
    pub fn reach(&self) -> f64 {
        let extent = |axis: usize| self.first[axis].abs().max(self.position(axis, self.shape[axis] - 1).abs());
        self.radius.min(extent(1).hypot(extent(2))) + self.spacing[1].hypot(self.spacing[2])
    }
}

/// A transaxial line, as (y, x) indices of the bordered columns against the distance a along it.
pub struct Line {
    pub at_zero: [f64; 2],
    pub per_mm: [f64; 2],
}

impl Line {
    pub fn index(&self, axis: usize, a: f64) -> f64 {
        self.at_zero[axis] + a * self.per_mm[axis]
    }
}
