//! Fan and cone beams, and parallel beams at a slant, with Joseph's weights (IEEE Trans. Med.
//! Imaging 1, 1982).
//!
//! A ray steps through the planes of voxels that it crosses fastest. In each it interpolates
//! linearly between voxels, and it weights that sample by its length from one plane to the next.
//! Every kernel here applies that one matrix, or its transpose.

mod cone;
mod fan;
mod geometry;
mod interpolate;
mod leaning;
mod line;
mod oblique;
mod tile;
mod transpose;
mod upright;
mod view;

pub use cone::Cone;
pub use fan::Fan;
pub use geometry::{Geometry, Point, Pose, Rays, dot, norm, step};
