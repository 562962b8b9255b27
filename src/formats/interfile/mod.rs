//! Interfile as STIR and SIRF use it: a text header of `key := value` lines beside a file of samples.
//! `.hv` headers describe images, and `.hs` headers PET or SPECT projections.

mod camera;
mod header;
mod image;
mod projections;
mod samples;
mod scanner;

pub use camera::Camera;
pub use header::Header;
pub use image::{first_voxel_mm, open, write, write_as};
pub use projections::{Geometry, open_projections, write_projections};
pub use scanner::{Scanner, Segment, TimeOfFlight};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modality {
    Pet,
    Spect,
}
