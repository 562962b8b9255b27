//! One view in the grid's own coordinates, where voxel (slice, row, column) is at (column, row, slice).

use std::ops::Range;

use super::geometry::{Point, Pose, Rays, cross, dot, step};

/// A box of voxels: columns, rows and slices.
pub type Voxels = [Range<usize>; 3];

/// A vector that changes linearly over the detector.
#[derive(Clone, Copy)]
pub struct Affine {
    pub corner: Point,
    pub across: Point,
    pub down: Point,
}

impl Affine {
    fn constant(corner: Point) -> Self {
        Self { corner, across: [0.0; 3], down: [0.0; 3] }
    }

    #[inline(always)]
    pub fn at(&self, row: f64, column: f64) -> Point {
        step(step(self.corner, column, self.across), row, self.down)
    }
}

#[derive(Clone, Copy)]
pub struct View {
    /// A point of each pixel's ray, and its direction.
    pub origin: Affine,
    pub direction: Affine,
    /// Takes (x, y, z, 1) to (row, column, 1) times the depth, which is 0 at the source and 1 on
    /// the detector, or always 1 for parallel rays.
    pub matrix: [[f64; 4]; 3],
    /// A voxel's sides along x, y and z.
    pub sides: Point,
}

/// A detector column's ray, seen from above: in plane k of `axis`, it is at `start + k slope` on the other axis.
#[derive(Clone, Copy)]
pub struct Track {
    pub axis: usize,
    pub start: f64,
    pub slope: f64,
}

impl Track {
    /// The planes, of `count`, in which it is less than a voxel from a line of `len` voxels.
    #[inline(always)]
    pub fn planes(&self, len: usize, count: usize) -> Range<usize> {
        let inverse = 1.0 / if self.slope.abs() < 1e-12 { 1e-12 } else { self.slope };
        between([(-1.0 - self.start) * inverse, (len as f64 - self.start) * inverse], count)
    }
}

/// The whole numbers below `len` that lie between the least and the greatest of some values.
#[inline(always)]
pub fn between(values: impl IntoIterator<Item = f64>, len: usize) -> Range<usize> {
    let (low, high) =
        values.into_iter().fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let end = ((high + 1.0) as usize).min(len);
    (low.ceil() as usize).min(end)..end
}

impl View {
    pub fn new(pose: &Pose, [slices, rows, columns]: [usize; 3], [dz, dy, dx]: [f64; 3]) -> Self {
        let vector = |[x, y, z]: Point| [x / dx, -y / dy, z / dz];
        let point = |point: Point| step(vector(point), 0.5, [columns, rows, slices].map(|len| len as f64 - 1.0));
        let pixels = Affine { corner: point(pose.corner), across: vector(pose.across), down: vector(pose.down) };
        let (origin, direction) = match pose.rays {
            Rays::From(source) => {
                (Affine::constant(point(source)), Affine { corner: vector(step(pose.corner, -1.0, source)), ..pixels })
            }
            Rays::Along(direction) => (pixels, Affine::constant(vector(direction))),
        };
        // The inverse of the matrix whose columns are a row's step, a column's step and the first ray.
        let basis = [pixels.down, pixels.across, direction.corner];
        let mut matrix = [0, 1, 2].map(|i| {
            let normal = cross(basis[(i + 1) % 3], basis[(i + 2) % 3]);
            let [x, y, z] = normal.map(|entry| entry / dot(normal, basis[i]));
            [x, y, z, -dot([x, y, z], origin.corner)]
        });
        if let Rays::Along(_) = pose.rays {
            matrix[2] = [0.0, 0.0, 0.0, 1.0];
        }
        Self { origin, direction, matrix, sides: [dx, dy, dz] }
    }

    /// (row, column, 1) times the depth.
    #[inline(always)]
    pub fn apply(&self, [x, y, z]: Point) -> Point {
        let entry = |[a, b, c, d]: [f64; 4]| a * x + b * y + c * z + d;
        [entry(self.matrix[0]), entry(self.matrix[1]), entry(self.matrix[2])]
    }

    /// The row, column and depth of each corner of the space from which rays sample a box.
    pub fn corners(&self, voxels: &Voxels) -> impl Iterator<Item = Point> + Clone {
        let ends = voxels.clone().map(|range| [range.start as f64 - 1.0, range.end as f64]);
        let corners: [Point; 8] = std::array::from_fn(|corner| {
            let [row, column, depth] = self.apply([0, 1, 2].map(|axis| ends[axis][corner >> axis & 1]));
            [row / depth, column / depth, depth]
        });
        corners.into_iter()
    }

    /// The rows and the columns whose rays may sample a box.
    pub fn shadow(&self, voxels: &Voxels, detector: [usize; 2]) -> [Range<usize>; 2] {
        let corners = self.corners(voxels);
        [0, 1].map(|axis| between(corners.clone().map(|corner| corner[axis]), detector[axis]))
    }

    #[inline(always)]
    pub fn track(&self, column: usize) -> Track {
        let (origin, direction) = (self.origin.at(0.0, column as f64), self.direction.at(0.0, column as f64));
        let axis = usize::from(direction[1].abs() >= direction[0].abs());
        let slope = direction[1 - axis] / direction[axis];
        Track { axis, start: origin[1 - axis] - origin[axis] * slope, slope }
    }

    /// Multiplies each value of a detector row by its ray's length from one plane to the next.
    #[inline(always)]
    pub fn scale_by_lengths(&self, row: usize, values: &mut [f32]) {
        let [first, across, sides] =
            [self.direction.at(row as f64, 0.0), self.direction.across, self.sides].map(|v| v.map(|x| x as f32));
        for (column, value) in (0i32..).zip(values) {
            let part = |axis: usize| (first[axis] + column as f32 * across[axis]).abs();
            let (x, y, z) = (part(0), part(1), part(2));
            let squared = (x * sides[0]).powi(2) + (y * sides[1]).powi(2) + (z * sides[2]).powi(2);
            *value *= squared.sqrt() / x.max(y).max(z);
        }
    }

    /// Whether the rays of each column share one track, and step along x or y.
    pub fn is_upright(&self, [rows, columns]: [usize; 2]) -> bool {
        let down = step(self.origin.down, 1.0, self.direction.down);
        let is_shallow = |row: usize, column: usize| {
            let [x, y, z] = self.direction.at(row as f64, column as f64).map(f64::abs);
            z <= x.max(y)
        };
        down[0].abs().max(down[1].abs()) <= 1e-12 * down[2].abs()
            && (0..columns).all(|column| is_shallow(0, column) && is_shallow(rows - 1, column))
    }
}
