//! The solution's grid, and the images that are read beside it.

use std::path::PathBuf;
use std::rc::Rc;

use super::volume::nominal_first;
use super::{FWHM_PER_DEVIATION, FieldOfView, Scan, Settings, Volume, is_built_in, phantom, simulated};
use crate::config::{Config, PerAxis};
use crate::error::Blame;
use crate::field::Grid;
use crate::formats::interfile::{Modality, first_voxel_mm};
use crate::formats::{Array, ArraySpec, extension};
use crate::physics::Setup;
use crate::{Result, require};

const MAX_SIDE: usize = 1 << 12;
/// The most that a voxel's width and a bin's may differ by.
const MAX_RATIO: f64 = 100.0;
const ATTENUATION: &str = "problem.attenuation";

/// A grid, as an image or the scanner suggests it.
#[derive(Clone)]
pub struct Extent {
    pub shape: Vec<usize>,
    pub spacing: Vec<f64>,
    pub offset: [f64; 3],
}

/// The solution's grid, and where it lies.
pub struct Placement {
    pub grid: Rc<Grid>,
    pub volume: Volume,
    pub offset: [f64; 3],
    modality: Modality,
}

/// (y, x) as (z, y, x).
fn three<V: Copy>(values: &[V], missing: V) -> [V; 3] {
    std::array::from_fn(|axis| (axis + values.len()).checked_sub(3).map_or(missing, |index| values[index]))
}

/// The image at `key`, unless that is absent, a number or built in.
fn image(config: &Config, key: &str) -> Result<Option<Array>> {
    let spec = config.optional::<ArraySpec>(key)?;
    let spec = spec.filter(|spec| spec.number().is_none() && !spec.word().is_some_and(is_built_in));
    let Some(array) = spec.map(|spec| spec.open(config, key)).transpose()? else { return Ok(None) };
    let is_image = matches!(array.shape().len(), 2 | 3) && array.components() == 1;
    require!(is_image, at key, "{} must be a real (z, y, x) or (y, x) image, but has shape {:?}", array.name, array.shape());
    Ok(Some(array))
}

/// The Interfile header that an image came through, which alone says where it lies.
fn header(array: &Array) -> Option<&PathBuf> {
    array.files.iter().find(|path| extension(path) == "hv")
}

/// The grid that an image's file gives it. One that gives only the spacing has the `usual_offset`.
fn stated_extent(array: &Array, usual_offset: [f64; 3]) -> Result<Option<Extent>> {
    let Some(spacing) = &array.spacing else { return Ok(None) };
    let Some(path) = header(array) else {
        let (shape, spacing) = (three(array.shape(), 1).to_vec(), three(spacing, spacing[0]).to_vec());
        return Ok(Some(Extent { shape, spacing, offset: usual_offset }));
    };
    let (whole, first) = (crate::formats::open(path, None)?, first_voxel_mm(path)?);
    let usual = nominal_first(three(whole.shape(), 1), three(whole.spacing.as_ref().unwrap_or(spacing), 1.0));
    let nominal = nominal_first(three(array.shape(), 1), three(spacing, 1.0));
    let offset = std::array::from_fn(|axis| {
        let shift = first[axis].unwrap_or(usual[axis]) + array.cropped[axis] - nominal[axis];
        // Headers round their numbers, so a shift of a hundredth of a voxel is none.
        if shift.abs() > 0.01 * spacing[axis] { shift } else { 0.0 }
    });
    Ok(Some(Extent { shape: array.shape().to_vec(), spacing: spacing.clone(), offset }))
}

impl Placement {
    /// The grid that `[solution]` gives, filled in from the first image that the config names, else
    /// from a simulation's, else from the `scanner`'s own. Records it.
    pub fn new(setup: &Setup<'_>, settings: &Settings, scan: &Scan, scanner: Extent) -> Result<Self> {
        let (config, given) = (setup.config, &setup.solution);
        let mut images = Vec::new();
        for key in ["solution.initial", "simulate.truth", "solution.reference", ATTENUATION] {
            if let Some(array) = if key == "simulate.truth" && !setup.simulating { None } else { image(config, key)? } {
                images.push((key, array));
            }
        }
        let simulated = scan.simulated.as_ref().map(|simulated| simulated.extent.clone());
        let mut shape = given.shape.clone().or(images.first().map(|(_, array)| array.shape().to_vec()));
        let is_usable = |extent: &Extent| shape.as_ref().is_none_or(|shape| three(shape, 1) == three(&extent.shape, 1));
        let stated = |is_placed: bool| {
            let images = images.iter().filter(|(_, array)| header(array).is_some() == is_placed);
            images
                .filter_map(|(key, array)| stated_extent(array, [0.0; 3]).at(key).transpose())
                .collect::<Result<Vec<_>>>()
        };
        let stated = stated(true)?.into_iter().chain(simulated).chain(stated(false)?).find(is_usable);
        let model = stated.unwrap_or(scanner.clone());
        let axes = shape.as_ref().unwrap_or(&model.shape).len();
        require!(matches!(axes, 2 | 3), at "solution.shape", "must be (z, y, x), or (y, x) for one sinogram");
        let spacing = PerAxis::Each(three(&model.spacing, scanner.spacing[0])[3 - axes..].to_vec());
        let spacing = given.spacing.as_ref().unwrap_or(&spacing).positive("solution.spacing", axes)?;
        let shape = shape.get_or_insert_with(|| {
            let voxels =
                |axis: usize| (model.shape[axis] as f64 * model.spacing[axis] / spacing[axis]).round() as usize;
            (0..axes).map(|axis| voxels(axis).max(1)).collect()
        });
        require!(shape.iter().all(|&side| side <= MAX_SIDE), at "solution.shape", "{shape:?} is past the limit of {MAX_SIDE} a side");
        let planes = scan.geometry.shape().into_iter().rev().nth(1).unwrap_or(1);
        require!(axes == 3 || planes == 1, at "solution.shape", "{shape:?} is one slice, but the data have {planes} planes; give (z, y, x)");
        let grid = Rc::new(setup.grid(shape, PerAxis::Each(spacing))?);
        setup.require_room(3.0, shape)?;
        let offset = settings.offset_mm.unwrap_or(model.offset);
        require!(offset.iter().all(|mm| mm.abs() < 1e4), at "problem.offset_mm", "{offset:?} is far from the scanner");
        config.record("problem.offset_mm", offset);

        let modality = scan.geometry.modality();
        let volume = Volume::new(modality, three(&grid.shape, 1), three(&grid.spacing, scanner.spacing[0]), offset);
        let mut volume = Volume { is_flat: axes == 2, ..volume };
        for (step, bin) in volume.spacing.iter().zip(&scanner.spacing) {
            require!((step / bin).max(bin / step) <= MAX_RATIO, at "solution.spacing", "{step} is over {MAX_RATIO} times from the scanner's {bin}; is it in mm?");
        }
        if settings.field_of_view == FieldOfView::Cylinder {
            volume = volume.within_cylinder();
        }
        let placement = Self { grid, volume, offset, modality };
        for (key, array) in images.iter().filter(|(key, ..)| *key != ATTENUATION || modality == Modality::Spect) {
            stated_extent(array, offset)?.iter().try_for_each(|extent| placement.ensure_same(extent).at(key))?;
        }
        Ok(placement)
    }

    fn ensure_same(&self, Extent { shape, spacing, offset }: &Extent) -> Result<()> {
        let Volume { shape: own_shape, spacing: own_spacing, is_flat, .. } = &self.volume;
        let is_near = |axis: usize| {
            let apart = (spacing[axis] - own_spacing[axis]).abs() * shape[axis] as f64
                + (offset[axis] - self.offset[axis]).abs();
            apart <= 0.05 * spacing[axis]
        };
        require!(
            shape == own_shape && (usize::from(*is_flat)..3).all(is_near),
            "has {shape:?} voxels of {spacing:?} mm offset by {offset:?}, but the solution has {own_shape:?} of {own_spacing:?} offset by {:?}",
            self.offset
        );
        Ok(())
    }

    /// Each axis's first position and step, as an Interfile header has them.
    pub fn coordinates(&self) -> Vec<(f64, f64)> {
        let Volume { shape, spacing, .. } = self.volume;
        let first = nominal_first(shape, spacing);
        (3 - self.grid.shape.len()..3).map(|axis| (first[axis] + self.offset[axis], spacing[axis])).collect()
    }

    /// The resolution model's standard deviations, in voxels.
    pub fn deviations(&self, fwhm_mm: &PerAxis) -> Result<[f64; 3]> {
        const KEY: &str = "problem.resolution_fwhm_mm";
        let widths = three(&fwhm_mm.expand(KEY, self.grid.shape.len())?, 0.0);
        require!(widths.iter().all(|mm| (0.0..=100.0).contains(mm)), at KEY, "must be from 0 to 100");
        Ok(std::array::from_fn(|axis| widths[axis] / FWHM_PER_DEVIATION / self.volume.spacing[axis]))
    }

    /// The map that a simulated file's SPECT data were attenuated by.
    pub fn stored_attenuation(&self, scan: &Scan) -> Result<Option<Vec<f32>>> {
        let Some(array) = scan.stored(simulated::ATTENUATION)? else { return Ok(None) };
        require!(array.shape() == self.grid.shape, at ATTENUATION, "is needed: the data were simulated with a map of shape {:?}, but the solution has {:?}", array.shape(), self.grid.shape);
        array.read_all().map(Some).at("problem.data")
    }

    /// The attenuation map in 1/cm and its grid, which is its header's or else the solution's.
    pub fn attenuation(&self, config: &Config) -> Result<Option<(Vec<f32>, Volume)>> {
        let Some(spec) = config.optional::<ArraySpec>(ATTENUATION)? else { return Ok(None) };
        let mut volume = Volume { radius: f64::INFINITY, ..self.volume.clone() };
        let Some(array) = image(config, ATTENUATION)? else {
            let water = if self.modality == Modality::Pet { phantom::WATER_511_KEV } else { phantom::WATER_140_KEV };
            let densities = phantom::density(spec.word().unwrap_or("a number"), volume.shape).at(ATTENUATION)?;
            return Ok(Some((densities.into_iter().map(|density| water * density).collect(), volume)));
        };
        match stated_extent(&array, self.offset)? {
            Some(Extent { shape, spacing, offset }) => {
                let own = Volume::new(self.modality, three(&shape, 1), three(&spacing, 1.0), offset);
                let [covered, length] = [&own, &volume].map(|volume| volume.shape[0] as f64 * volume.spacing[0]);
                require!(
                    volume.is_flat || own.shape[0] > 1 || 2.0 * covered >= length,
                    at ATTENUATION, "{} is one slice of {covered} mm, and would leave the rest of the solution's {length:.0} mm uncorrected", array.name
                );
                volume = Volume { is_flat: volume.is_flat && shape[0] == 1, ..own };
            }
            None => {
                require!(three(array.shape(), 1) == volume.shape, at ATTENUATION, "{} has shape {:?}, but the solution has {:?}", array.name, array.shape(), self.grid.shape);
            }
        }
        let map: Vec<f32> = array.read_all().at(ATTENUATION)?;
        let wrong = map.iter().find(|per_cm| !(-0.01..=10.0).contains(*per_cm));
        require!(wrong.is_none(), at ATTENUATION, "{} holds {}, which is no attenuation in 1/cm", array.name, wrong.unwrap_or(&0.0));
        Ok(Some((map, volume)))
    }
}
