//! A scan, whatever its format: frames of samples from several coils.

use super::coils::Coils;
use super::encoding::Sites;
use super::settings::{MAX_COILS, Settings};
use super::values::read_complex;
use super::{acquisitions, arrays};
use crate::config::Config;
use crate::error::Blame;
use crate::formats::{checked_len, h5, ismrmrd, split_inner};
use crate::real::widen;
use crate::{Result, require};

/// The most voxels in one frame, whose points of k-space are counted in 32 bits.
pub const MAX_VOXELS: usize = 1 << 30;
const MAX_SIDE: usize = 1 << 14;

#[derive(Clone)]
pub struct Samples {
    pub sites: Sites,
    pub coils: Coils,
}

pub trait Source {
    fn read(&self, frame: usize) -> Result<Samples>;

    /// Frames with the same number have the same coil maps.
    fn group(&self, frame: usize) -> usize {
        frame
    }

    /// What the group's maps are estimated from, if not from the frame alone.
    fn calibration(&self, _frame: usize) -> Result<Option<Samples>> {
        Ok(None)
    }
}

pub struct Scan {
    pub coils: usize,
    pub frames: usize,
    /// One frame's image: (y, x) or (z, y, x).
    pub shape: Vec<usize>,
    /// Voxels at both ends of each axis that oversampling adds to the field of view.
    pub margin: Vec<usize>,
    /// In mm.
    pub spacing: Option<Vec<f64>>,
    /// The axis that is read out, if the image has it.
    pub readout: Option<usize>,
    /// The shape of one coil's samples in a frame, if they lie off the grid.
    pub off_grid: Option<Vec<usize>>,
    pub noise: Option<Coils>,
    pub source: Box<dyn Source>,
}

/// Refuses an image that is too large, or has the wrong number of axes.
pub fn check_shape(shape: &[usize]) -> Result<()> {
    require!(matches!(shape.len(), 2 | 3), "an image must be (y, x) or (z, y, x), not {shape:?}");
    require!(
        checked_len(shape)? <= MAX_VOXELS && shape.iter().all(|&side| side <= MAX_SIDE),
        "an image of {shape:?} is past the limit of 2^30 voxels and {MAX_SIDE} a side"
    );
    Ok(())
}

impl Scan {
    /// A Cartesian scan with no oversampling, read out along its last axis.
    pub fn new(coils: usize, frames: usize, shape: Vec<usize>, source: impl Source + 'static) -> Self {
        let (margin, readout, source) = (vec![0; shape.len()], Some(shape.len() - 1), Box::new(source));
        Self { coils, frames, shape, margin, spacing: None, readout, off_grid: None, noise: None, source }
    }

    /// `shape` is the solution's, if the config gives one.
    pub fn open(config: &Config, settings: &Settings, shape: Option<&[usize]>) -> Result<Self> {
        const KEY: &str = "problem.data";
        let mut scan = match &settings.data {
            None => arrays::blank(config, settings, shape)?,
            Some(spec) => match spec.word().map(|text| raw_data(config, text)).transpose().at(KEY)?.flatten() {
                Some(file) => acquisitions::open(file, settings).at(KEY)?,
                None => arrays::open(config, settings, spec, shape).at(KEY)?,
            },
        };
        require!((1..=MAX_COILS).contains(&scan.coils), at KEY, "has {} coils, and the limit is {MAX_COILS}; problem.axes says which axis is which", scan.coils);
        require!(settings.coils.is_none_or(|coils| coils == scan.coils), at "problem.coils", "the data have {}", scan.coils);
        if let Some(spec) = &settings.noise {
            let array = spec.open(config, "problem.noise")?;
            require!(array.shape()[0] == scan.coils, at "problem.noise", "{} has shape {:?}, but must be (coil, sample) with {} coils", array.name, array.shape(), scan.coils);
            let coil = |coil: usize| read_complex(&array, &[Some(coil)]);
            scan.noise = Some((0..scan.coils).map(coil).collect::<Result<_>>().at("problem.noise")?);
        }
        Ok(scan)
    }

    /// One frame's image without its margin.
    pub fn visible_shape(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.margin).map(|(len, margin)| len - 2 * margin).collect()
    }

    /// The root mean square of the noise scan, unless it is empty.
    pub fn noise_level(&self) -> Option<f64> {
        let samples = self.noise.as_ref()?.iter().flatten();
        let energy: f64 = samples.clone().map(|&value| widen(value).norm_sqr()).sum();
        (energy > 0.0).then(|| (energy / samples.count() as f64).sqrt())
    }

    /// Crops the result to the header's field of view, as nearly as equal margins can.
    pub fn crop(&mut self, header: &ismrmrd::Header, axes: &[usize]) {
        let (whole, wanted) = (header.encoded.field_of_view, header.recon.field_of_view);
        let margin = |(&len, &axis): (&usize, &usize)| {
            (len - ((len as f64 * wanted[axis] / whole[axis]).round() as usize).clamp(1, len)) / 2
        };
        self.margin = self.shape.iter().zip(axes).map(margin).collect();
        self.spacing = Some(self.shape.iter().zip(axes).map(|(&len, &axis)| whole[axis] / len as f64).collect());
    }
}

/// The ISMRMRD file that `"scan.h5"` or `"scan.h5:/group"` names, if it names one.
fn raw_data(config: &Config, text: &str) -> Result<Option<ismrmrd::File>> {
    let (path, inner) = split_inner(config, "problem.data", text);
    let path = config.input("problem.data", path)?;
    if h5::is_hdf5(&path) { ismrmrd::File::open(&path, inner) } else { Ok(None) }
}
