//! Scans that are arrays: NumPy's, BART's, fastMRI's and simulated ones.

use num_complex::Complex32;

use super::encoding::Sites;
use super::scan::{MAX_VOXELS, Samples, Scan, Source, check_shape};
use super::settings::{Axis, Settings};
use super::values::{long_axes, read_complex, read_into};
use super::volume;
use crate::config::Config;
use crate::error::Blame;
use crate::formats::{self, Array, ArraySpec, cfl, checked_len, h5, ismrmrd};
use crate::{Result, refuse, require};

/// A simulation's image and coils, if nothing gives them.
const PHANTOM_SIDE: usize = 256;
const PHANTOM_COILS: usize = 8;

/// The points of a trajectory, for one frame or for each in turn.
struct Trajectory {
    points: Vec<[f32; 3]>,
    /// The shape of the points.
    layout: Vec<usize>,
    image: Vec<usize>,
}

impl Trajectory {
    /// From the config, or else from the data's file. `shape` is the solution's, if it is known.
    fn find(
        config: &Config,
        settings: &Settings,
        stored: Option<Array>,
        shape: Option<&[usize]>,
    ) -> Result<Option<Self>> {
        const KEY: &str = "problem.trajectory";
        let image = |axes: usize, fitting: Vec<usize>| {
            let image = shape.map_or(fitting, |shape| shape[shape.len().saturating_sub(axes)..].to_vec());
            require!(image.len() == axes, at "solution.shape", "must have the trajectory's {axes} axes");
            check_shape(&image).at("solution.shape").map(|()| image)
        };
        if let Some(radial) = settings.radial {
            let layout = vec![radial.spokes, radial.samples];
            require!(checked_len(&layout).at("problem.radial")? <= MAX_VOXELS, at "problem.radial", "is past the limit of 2^30 samples");
            let image = image(2, vec![radial.samples.div_ceil(2); 2])?;
            return Ok(Some(Self { points: radial.points(volume(&image)), layout, image }));
        }
        let given = settings.trajectory.as_ref().map(|spec| spec.open(config, KEY)).transpose()?;
        let Some(array) = given.or(stored) else { return Ok(None) };
        let Some((&width @ (2 | 3), layout)) = array.shape().split_last() else {
            refuse!(at KEY, "{} has shape {:?}, but its last axis must be (kx, ky) or (kx, ky, kz)", array.name, array.shape());
        };
        let values = read_complex(&array, &[]).at(KEY)?;
        let points: Vec<_> = values.chunks(width).map(|k| [k.get(2).map_or(0.0, |z| z.re), k[1].re, k[0].re]).collect();
        let reach = [0, 1, 2].map(|axis| points.iter().fold(0.0f32, |most, point| most.max(point[axis].abs())));
        require!(reach.iter().any(|&reach| reach > 3.2), at KEY, "reaches only {reach:?}; give it in cycles across the image, from -n/2 to n/2");
        let reach = &reach[usize::from(reach[0] == 0.0)..];
        let image =
            image(reach.len(), reach.iter().map(|reach| 2 * ((reach - 0.01).ceil() as u32).max(1) as usize).collect())?;
        require!(reach.iter().zip(&image).all(|(&reach, &len)| reach <= len as f32 / 2.0 + 1.0), at KEY, "reaches {reach:?} cycles, past what an image of {image:?} holds");
        Ok(Some(Self { points, layout: layout.to_vec(), image }))
    }
}

struct Stored {
    array: Array,
    axes: Vec<Axis>,
    coils: usize,
    /// Of one coil in one frame.
    samples: usize,
    points: Option<Vec<[f32; 3]>>,
}

impl Stored {
    fn indices(&self, mut frame: usize, coil: usize) -> Vec<Option<usize>> {
        let mut indices = vec![None; self.axes.len()];
        for ((index, axis), len) in indices.iter_mut().zip(&self.axes).zip(self.array.shape()).rev() {
            match axis {
                Axis::Frame => (*index, frame) = (Some(frame % len), frame / len),
                Axis::Coil => *index = Some(coil),
                Axis::Sample => {}
            }
        }
        indices
    }
}

impl Source for Stored {
    fn read(&self, frame: usize) -> Result<Samples> {
        if let Some(points) = &self.points {
            let sites = Sites::Free(points[frame * self.samples % points.len()..][..self.samples].to_vec());
            return Ok(Samples {
                sites,
                coils: (0..self.coils)
                    .map(|coil| read_complex(&self.array, &self.indices(frame, coil)))
                    .collect::<Result<_>>()?,
            });
        }
        // A point was sampled if any coil is non-zero there. Only one whole coil is held at a time, so
        // those read before the last point turned up are read again; usually none is.
        let (mut is_sampled, mut indices, mut coils) = (vec![false; self.samples], Vec::new(), Vec::new());
        let mut values = Vec::new();
        let pick = |values: &[Complex32], indices: &[u32]| {
            indices.iter().map(|&index| values[index as usize]).collect::<Vec<_>>()
        };
        for coil in 0..self.coils {
            read_into(&self.array, &self.indices(frame, coil), &mut values)?;
            is_sampled
                .iter_mut()
                .zip(&values)
                .for_each(|(sampled, value)| *sampled |= (value.re != 0.0) | (value.im != 0.0));
            if is_sampled.iter().filter(|&&sampled| sampled).count() > indices.len() {
                indices = (0..).zip(&is_sampled).filter_map(|(index, &sampled)| sampled.then_some(index)).collect();
            }
            coils.push(pick(&values, &indices));
        }
        require!(!indices.is_empty(), "frame {frame} of {} is all zeros", self.array.name);
        for (coil, values) in coils.iter_mut().enumerate().filter(|(_, values)| values.len() < indices.len()) {
            *values = pick(&read_complex(&self.array, &self.indices(frame, coil))?, &indices);
        }
        Ok(Samples { sites: Sites::Grid(indices), coils })
    }
}

/// What an array's axes are by the custom of its format. `sample_axes` is a trajectory's count of them.
fn usual_axes(array: &Array, is_bart: bool, is_fastmri: bool, sample_axes: Option<usize>) -> Result<Vec<Axis>> {
    let count = array.shape().len();
    if is_bart {
        let axis = |dimension: usize| {
            [Axis::Sample, Axis::Coil, Axis::Frame][(dimension.cmp(&cfl::COIL_DIMENSION) as isize + 1) as usize]
        };
        let dimensions = cfl::dimensions(&array.files[0])?.into_iter().enumerate().rev();
        return Ok(dimensions.filter(|&(_, len)| len != 1).map(|(dimension, _)| axis(dimension)).collect());
    }
    let leading: &[Axis] = match count.saturating_sub(sample_axes.unwrap_or(2)) {
        0 => &[],
        1 if is_fastmri => &[Axis::Frame],
        2 if is_fastmri || sample_axes.is_some() => &[Axis::Frame, Axis::Coil],
        _ => &[Axis::Coil],
    };
    Ok(leading.iter().copied().chain(std::iter::repeat(Axis::Sample)).take(count).collect())
}

pub fn open(config: &Config, settings: &Settings, spec: &ArraySpec, shape: Option<&[usize]>) -> Result<Scan> {
    require!(settings.select.is_empty() && settings.merge.is_empty(), at "problem.select", "only ISMRMRD files have counters; cut an array with {{ file = \"...\", slice = \"...\" }}");
    let path = spec.word().map(|text| config.locate("problem.data", text)).filter(|path| h5::is_hdf5(path));
    let array = match path.and_then(|path| h5::open(&path).ok()?.dataset("kspace").ok()) {
        Some(kspace) => h5::array(kspace)?,
        None => spec.open(config, "problem.data")?,
    };
    require!(array.components() == 2, "{} is real, but k-space is complex", array.name);
    let path = array.files.first().cloned().unwrap_or_default();
    let file = h5::is_hdf5(&path).then(|| h5::open(&path)).transpose()?;
    let dataset = |name: &str| file.as_ref()?.dataset(name).ok();
    let (is_bart, is_fastmri) =
        (matches!(formats::extension(&path).as_str(), "cfl" | "hdr"), dataset("kspace").is_some());
    let simulated_shape = dataset("geometry/image_shape").and_then(|shape| shape.read_raw::<usize>().ok());
    let stored = dataset("geometry/trajectory").map(h5::array).transpose()?;
    let trajectory = Trajectory::find(config, settings, stored, shape.or(simulated_shape.as_deref()))?;

    let mut axes =
        usual_axes(&array, is_bart, is_fastmri, trajectory.as_ref().map(|trajectory| trajectory.layout.len()))?;
    if dataset("geometry/frames").is_some() && axes.len() > 2 {
        axes[..2].copy_from_slice(&[Axis::Coil, Axis::Frame]);
    }
    let axes = settings.axes.clone().unwrap_or(axes);
    let lens = |wanted: Axis| {
        axes.iter().zip(array.shape()).filter(|(axis, _)| **axis == wanted).map(|(_, &len)| len).collect::<Vec<_>>()
    };
    require!(axes.len() == array.shape().len() && lens(Axis::Coil).len() <= 1, at "problem.axes", "must name each axis of {:?}, and at most one as the coil", array.shape());
    let [frames, coils, samples] =
        [Axis::Frame, Axis::Coil, Axis::Sample].map(|axis| lens(axis).iter().product::<usize>());
    let (image, points) = match trajectory {
        Some(Trajectory { points, layout, image }) => {
            require!([samples, frames * samples].contains(&points.len()), at "problem.trajectory", "has {layout:?} points, but each coil has {:?} samples", lens(Axis::Sample));
            (image, Some(points))
        }
        None => (long_axes(&lens(Axis::Sample)), None),
    };
    check_shape(&image).map_err(|error| {
        crate::Error::input(format!(
            "{} has shape {:?}, and {error}; problem.axes says which axis is which",
            array.name,
            array.shape()
        ))
    })?;
    let off_grid = points.as_ref().map(|_| lens(Axis::Sample));
    let mut scan = Scan { off_grid, ..Scan::new(coils, frames, image, Stored { array, axes, coils, samples, points }) };
    if is_bart && cfl::dimensions(&path)?[0] == 1 {
        scan.readout = None;
    }
    if is_fastmri && scan.shape.len() == 2 {
        scan.readout = Some(0);
        if let Some(xml) = dataset("ismrmrd_header") {
            scan.crop(&ismrmrd::Header::parse(&ismrmrd::header_text(&xml))?, &[2, 1]);
        }
    }
    Ok(scan)
}

impl Source for Samples {
    fn read(&self, _: usize) -> Result<Samples> {
        Ok(self.clone())
    }
}

/// The scan that a simulation with no data file fills in.
pub fn blank(config: &Config, settings: &Settings, shape: Option<&[usize]>) -> Result<Scan> {
    let maps = settings.given_maps(config)?.map(|maps| long_axes(maps.shape()));
    let maps = maps.as_ref().and_then(|maps| maps.split_first()).filter(|(_, image)| image.len() >= 2);
    let (coils, shape) = (
        settings.coils.or(maps.map(|(&coils, _)| coils)).unwrap_or(PHANTOM_COILS),
        shape.or(maps.map(|(_, image)| image)),
    );
    let (image, sites, off_grid) = match Trajectory::find(config, settings, None, shape)? {
        Some(Trajectory { points, layout, image }) => (image, Sites::Free(points), Some(layout)),
        None => {
            let image = shape.unwrap_or(&[PHANTOM_SIDE; 2]).to_vec();
            check_shape(&image).at("solution.shape")?;
            (image.clone(), Sites::everywhere(volume(&image)), None)
        }
    };
    let zeros = (0..coils).map(|_| bytemuck::zeroed_vec(sites.count())).collect();
    Ok(Scan { off_grid, ..Scan::new(coils, 1, image, Samples { sites, coils: zeros }) })
}
