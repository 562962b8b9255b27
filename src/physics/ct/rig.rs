//! The instrument, as the prepared frames see it.

use super::divergent::{Geometry, Pose, norm};
use super::orbit::Orbit;
use super::scan::Scan;
use super::selection::Selection;
use super::settings::Beam;
use super::sinogram::Frames;
use super::{centre, parallel, vectors};
use crate::config::Auto;
use crate::error::Blame;
use crate::field::Grid;
use crate::formats::h5;
use crate::physics::Setup;
use crate::{Result, refuse, require};

const NO_MIRROR: &str = "opposite views are not mirror images about any column, so the centre cannot be found \
    (are the angles, and their direction, right?)";

pub struct Rig {
    pub beam: Beam,
    /// Rows and columns.
    pub detector: [usize; 2],
    /// `None` if the views were given as vectors.
    pub orbit: Option<Orbit>,
    pub poses: Vec<Pose>,
    /// Rays stay in their slice, and the poses are of one slice.
    pub is_flat: bool,
    /// A pixel's size at the grid's middle.
    pub pitch: f64,
    pub magnification: f64,
}

/// The number of stored views.
pub fn views(scan: &Scan) -> Result<usize> {
    let (key, noun, count) = match (&scan.vectors, &scan.angles_deg) {
        (Some(vectors), _) => ("problem.vectors", "rows", vectors.shape()[0]),
        (None, Some(angles)) => ("problem.angles_deg", "angles", angles.len()),
        (None, None) => {
            refuse!(at "problem.angles_deg", "is needed, as no data file gives the angles; for example {{ start = 0, step = 1, count = 180 }}")
        }
    };
    if let Some(data) = &scan.data {
        let (name, views) = (&data.name, data.shape()[0]);
        require!(count == views, at key, "there are {count} {noun}, but {name} has {views} views");
    }
    Ok(count)
}

impl Rig {
    /// Finds the centre if need be, and records it. Collective.
    pub fn new(setup: &Setup<'_>, scan: &Scan, selection: &Selection) -> Result<Self> {
        let (mut settings, detector) = (scan.settings.clone(), selection.shape());
        let beam = settings.beam();
        if let Some(array) = &scan.vectors {
            let others = [("angles_deg", settings.angles_deg.is_some()), ("centre", settings.centre.is_some())];
            for (key, is_set) in
                settings.orbit_numbers().map(|(key, value)| (key, value.is_some())).into_iter().chain(others)
            {
                require!(!is_set, at format!("problem.{key}"), "cannot be used with geometry vectors, which say everything");
            }
            let (poses, is_flat) = vectors::read(array, beam, selection).at("problem.vectors")?;
            let magnification = poses[0].magnification();
            let pitch = norm(poses[0].across) / magnification;
            return Ok(Self { beam, detector, orbit: None, poses, is_flat, pitch, magnification });
        }
        let mut orbit = Orbit::new(&settings, scan.angles_deg.as_deref().unwrap_or_default(), selection)?;
        let (middle, magnification) = ((selection.stored[1] - 1) as f64 / 2.0, orbit.magnification());
        let centre = match (settings.centre, scan.data.as_ref().filter(|_| !setup.simulating)) {
            (Some(Auto::Given(centre)), _) => centre,
            (asked, Some(data)) if asked.is_some() || centre::can_find(&orbit) => {
                let frames = Frames { scan, data, selection, magnification };
                let found = setup.comm.on_root(|| centre::find(&frames, &orbit)).at("problem.centre")?;
                require!(found.is_some() || asked.is_none(), at "problem.centre", "{NO_MIRROR}; give it as a column");
                if found.is_none() {
                    tracing::warn!(
                        "warning: {NO_MIRROR}. Taking the detector's middle, which may be wrong; set problem.centre"
                    );
                }
                found.map_or(middle, |found| selection.to_stored(1, found))
            }
            _ => middle,
        };
        let bins = selection.stored[1];
        require!((centre - middle).abs() <= 10.0 * bins as f64, at "problem.centre", "column {centre} is far from the detector's {bins} columns");
        setup.config.record("problem.centre", centre);
        setup.config.default("problem.pixel_size", 1.0);
        orbit.centre = selection.to_prepared(1, centre);
        let is_flat = beam != Beam::Cone && !orbit.is_tilted();
        Ok(Self {
            beam,
            detector,
            poses: orbit.poses(is_flat),
            is_flat,
            pitch: orbit.pitch(),
            magnification,
            orbit: Some(orbit),
        })
    }

    /// The whole grid under the views; if they are flat, one slice under one row.
    pub fn geometry(&self, grid: &Grid) -> Geometry {
        let [y, x] = [grid.shape.len() - 2, grid.shape.len() - 1];
        let (slices, step, rows) =
            if self.is_flat { (1, 1.0, 1) } else { (grid.shape[0], grid.spacing[0], self.detector[0]) };
        Geometry {
            shape: [slices, grid.shape[y], grid.shape[x]],
            spacing: [step, grid.spacing[y], grid.spacing[x]],
            detector: [rows, self.detector[1]],
            poses: self.poses.clone(),
        }
    }

    /// The same for the parallel-beam projector, if that applies.
    pub fn parallel(&self, grid: &Grid) -> Option<parallel::Geometry> {
        let orbit = self.orbit.as_ref().filter(|_| self.is_flat && self.beam == Beam::Parallel)?;
        let Geometry { shape: [_, rows, columns], spacing: [_, dy, dx], .. } = self.geometry(grid);
        Some(parallel::Geometry {
            shape: [rows, columns],
            spacing: [dy, dx],
            bins: self.detector[1],
            pixel_size: orbit.pixel_size,
            centre: orbit.centre,
            angles: orbit.angles(),
        })
    }

    /// Writes what [`Scan`] reads back from simulated data.
    pub fn write(&self, group: &hdf5::Group) -> Result<()> {
        h5::set_text(group, "beam", self.beam.name())?;
        let Some(orbit) = &self.orbit else {
            let values = vectors::write(&self.poses, self.detector, self.is_flat);
            return h5::write(group, "vectors", &[self.poses.len(), values.len() / self.poses.len()], &values)
                .map(drop);
        };
        h5::write(group, "angles_deg", &[orbit.angles_deg.len()], &orbit.angles_deg)?;
        h5::set(group, "centre", orbit.centre)?;
        let mut numbers = orbit.numbers();
        numbers
            .orbit_numbers()
            .into_iter()
            .try_for_each(|(key, value)| value.map_or(Ok(()), |value| h5::set(group, key, value)))
    }
}
