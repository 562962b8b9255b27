//! Where the source and the detector stand in each view.

use std::ops::Range;

use super::view::View;
use crate::{Result, require};

/// (x, y, z), from the middle of the grid.
pub type Point = [f64; 3];

pub fn dot(a: Point, b: Point) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub fn norm(a: Point) -> f64 {
    dot(a, a).sqrt()
}

pub fn cross(a: Point, b: Point) -> Point {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// `from + times * by`
#[inline(always)]
pub fn step(from: Point, times: f64, by: Point) -> Point {
    [from[0] + times * by[0], from[1] + times * by[1], from[2] + times * by[2]]
}

#[derive(Clone, Copy, Debug)]
pub enum Rays {
    /// From a source at this point.
    From(Point),
    /// All in this direction.
    Along(Point),
}

/// One view.
#[derive(Clone, Copy, Debug)]
pub struct Pose {
    pub rays: Rays,
    /// The middle of the pixel in row 0 and column 0.
    pub corner: Point,
    /// From one column to the next, and from one row to the next.
    pub across: Point,
    pub down: Point,
}

impl Pose {
    pub fn pixel(&self, row: f64, column: f64) -> Point {
        step(step(self.corner, column, self.across), row, self.down)
    }

    /// The direction of the ray to a pixel.
    pub fn direction(&self, row: f64, column: f64) -> Point {
        match self.rays {
            Rays::From(source) => step(self.pixel(row, column), -1.0, source),
            Rays::Along(direction) => direction,
        }
    }

    /// The same view of a grid whose middle is at this height.
    pub fn about_height(mut self, z: f64) -> Self {
        self.corner[2] -= z;
        if let Rays::From(source) = &mut self.rays {
            source[2] -= z;
        }
        self
    }

    /// How much larger the grid's middle appears on the detector.
    pub fn magnification(&self) -> f64 {
        let normal = cross(self.across, self.down);
        match self.rays {
            Rays::From(source) => 1.0 - dot(self.corner, normal) / dot(source, normal),
            Rays::Along(_) => 1.0,
        }
    }

    /// Whether the rays cross the detector, and its rows cross its columns.
    pub fn is_proper(&self) -> bool {
        let direction = self.direction(0.0, 0.0);
        dot(direction, cross(self.across, self.down)).abs()
            > 1e-6 * norm(direction) * norm(self.across) * norm(self.down)
    }
}

/// A grid, with x growing with its column and y falling with its row, and the views of it.
#[derive(Clone, Debug)]
pub struct Geometry {
    /// Slices, rows and columns of voxels.
    pub shape: [usize; 3],
    pub spacing: [f64; 3],
    /// Rows and columns of pixels.
    pub detector: [usize; 2],
    pub poses: Vec<Pose>,
}

impl Geometry {
    pub(super) fn views(&self) -> Vec<View> {
        self.poses.iter().map(|pose| View::new(pose, self.shape, self.spacing)).collect()
    }

    /// Refuses a grid that is not wholly in front of the source, which the projectors assume.
    pub fn validate(&self) -> Result<()> {
        let [slices, rows, columns] = self.shape;
        for (index, view) in self.views().iter().enumerate() {
            require!(
                view.corners(&[0..columns, 0..rows, 0..slices]).all(|[.., depth]| depth > 0.0),
                "in view {index} the source is inside or beside the grid, which is {:.4} by {:.4} across; \
                 are the distances, the pixel size and the spacing in one unit?",
                columns as f64 * self.spacing[2],
                rows as f64 * self.spacing[1]
            );
        }
        Ok(())
    }

    /// The detector rows that any view casts these slices on; at least one.
    pub fn shadow(&self, slices: Range<usize>) -> Range<usize> {
        let (voxels, rows) = ([0..self.shape[2], 0..self.shape[1], slices], self.detector[0]);
        let shadows = self.views().into_iter().map(|view| view.shadow(&voxels, self.detector)[0].clone());
        let hull = shadows.filter(|rows| !rows.is_empty()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        hull.map_or(0..1, |hull| hull.start.saturating_sub(1)..rows.min(hull.end + 1))
    }

    /// Some slices of the grid, seen by some rows of the detector.
    pub fn part(&self, slices: Range<usize>, rows: Range<usize>) -> Self {
        let height = (slices.start as f64 + slices.end as f64 - self.shape[0] as f64) / 2.0 * self.spacing[0];
        let moved = |pose: &Pose| Pose { corner: pose.pixel(rows.start as f64, 0.0), ..*pose }.about_height(height);
        Self {
            shape: [slices.len(), self.shape[1], self.shape[2]],
            spacing: self.spacing,
            detector: [rows.len(), self.detector[1]],
            poses: self.poses.iter().map(moved).collect(),
        }
    }

    /// The same with `extra` more columns at each side of the detector.
    pub fn widened(&self, extra: usize) -> Self {
        let poses = self.poses.iter().map(|pose| Pose { corner: pose.pixel(0.0, -(extra as f64)), ..*pose }).collect();
        Self { detector: [self.detector[0], self.detector[1] + 2 * extra], poses, ..*self }
    }
}
