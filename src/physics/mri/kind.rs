//! What MRI adds to a job: a phantom, direct reconstructions, the reference, and the mask's picture.

use std::path::Path;
use std::sync::Arc;

use num_complex::Complex32;

use super::defaults::Hints;
use super::encoding::{Encoding, Scratch, Sites};
use super::prepare::Areas;
use crate::config::Config;
use crate::field::{Data, Field, Split};
use crate::formats::{self, Image, cfl, h5};
use crate::loss::scale::ScaleRule;
use crate::physics::boxcar;
use crate::physics::{Attachment, Contents, Fit, Kind, Model, phantom};
use crate::{Result, require};

pub struct Mri {
    pub seed: u64,
    /// This rank's frames, each with its density compensation.
    pub frames: Vec<(Arc<Encoding>, Areas)>,
    pub is_stack: bool,
    pub reference: Option<Field<f32>>,
    pub hints: Hints,
    /// The shape of one coil's samples in a frame.
    pub sample_shape: Vec<usize>,
}

impl Mri {
    /// Each frame's part of a coil's data, density compensated, and zero where it is left out.
    fn compensated<'a>(&'a self, fit: Fit<'a, f32>, coil: usize) -> impl Iterator<Item = Vec<Complex32>> {
        let mut observed: &[Complex32] = bytemuck::cast_slice(fit.data.observed.block(coil));
        self.frames.iter().map(move |(encoding, areas)| {
            let own = observed.split_off(..encoding.sites.count()).unwrap_or_default();
            let value = |(i, value): (usize, &Complex32)| {
                if value.is_nan() { Complex32::ZERO } else { value * areas.as_ref().map_or(1.0, |areas| areas[i]) }
            };
            own.iter().enumerate().map(value).collect()
        })
    }

    fn root_sum_of_squares(&self, fit: Fit<'_, f32>, x: &mut Field<f32>) {
        let (voxels, scratch) = (self.frames[0].0.voxels(), &mut Scratch::default());
        let mut squares = vec![0.0; self.frames.len() * voxels];
        for coil in fit.data.layout().local_blocks() {
            for ((samples, (encoding, _)), squares) in
                self.compensated(fit, coil).zip(&self.frames).zip(squares.chunks_mut(voxels))
            {
                encoding.add_squares(&samples, scratch, squares);
            }
        }
        if x.grid().split == Split::Data {
            x.grid().comm.sum_to_root(&mut squares);
        }
        x.local_mut().iter_mut().zip(squares).for_each(|(value, square)| *value = square.sqrt() as f32);
    }
}

impl Kind<f32> for Mri {
    fn knows(&self, name: &str) -> bool {
        super::BUILT_IN.contains(&name)
    }

    /// Shepp and Logan's head, with a smooth phase as a real image has.
    fn phantom(&mut self, name: &str, x: &mut Field<f32>) -> Result<()> {
        if name == boxcar::NAME {
            return boxcar::draw(self.seed, x);
        }
        require!(phantom::NAMES.contains(&name), "`{name}` is not a built-in phantom");
        phantom::draw(&phantom::shepp_logan(), x);
        let ([_, rows, columns], len) = (self.frames[0].0.shape, x.grid().local_voxels());
        let (real, imaginary) = x.local_mut().split_at_mut(len);
        for (voxel, (re, im)) in real.iter_mut().zip(imaginary).enumerate() {
            let [y, x] = [(voxel / columns % rows) as f32 / rows as f32, (voxel % columns) as f32 / columns as f32]
                .map(|at| 2.0 * at - 1.0);
            Complex32 { re: *re, im: *im } = Complex32::from_polar(*re, y + x * x);
        }
        Ok(())
    }

    fn direct(&mut self, name: &str, model: &mut Model<f32>, fit: Fit<'_, f32>, x: &mut Field<f32>) -> Result<()> {
        if name == "zero-filled" {
            self.root_sum_of_squares(fit, x);
            return Ok(());
        }
        require!(name == "coil-combined", "mri has no method `{name}`");
        let mut fill = |coil: usize, piece: &mut [f32]| {
            piece.copy_from_slice(bytemuck::cast_slice(&self.compensated(fit, coil).flatten().collect::<Vec<_>>()));
        };
        model.adjoint(&model.all_blocks(), &mut fill, x)?;
        x.scale(self.hints.gain.recip());
        Ok(())
    }

    fn suggest(&mut self, config: &Config, model: &mut Model<f32>, data: &Data<f32>) -> Result<ScaleRule> {
        let encodings: Vec<_> = self.frames.iter().map(|(encoding, _)| &**encoding).collect();
        Ok(super::defaults::suggest(config, &self.hints, &encodings, self.is_stack, model.grid(), data))
    }

    fn reference(&mut self) -> Option<Field<f32>> {
        self.reference.take()
    }

    /// The first frame's samples: of a volume, as seen along the last axis.
    fn attachments(&mut self, _: &mut Model<f32>, fit: Fit<'_, f32>, _: &Field<f32>) -> Result<Vec<Attachment>> {
        let Some(&coil) = fit.data.layout().local_blocks().first() else { return Ok(Vec::new()) };
        let (Encoding { shape, sites, .. }, observed) = (&*self.frames[0].0, fit.data.observed.block(coil));
        let axes = if shape[0] == 1 { [1, 2] } else { [0, 1] };
        let mut mask = vec![0.0; shape[axes[0]] * shape[axes[1]]];
        for sample in (0..sites.count()).filter(|sample| !observed[2 * sample].is_nan()) {
            let frequency = sites.frequency(sample, *shape);
            let [row, column] =
                axes.map(|axis| ((frequency[axis] + (shape[axis] / 2) as f32 + 0.5) as usize).min(shape[axis] - 1));
            mask[row * shape[axes[1]] + column] = 1.0;
        }
        Ok(vec![Attachment {
            name: "preview/mask".into(),
            contents: Contents::Numbers(axes.map(|axis| shape[axis]).to_vec(), mask),
        }])
    }

    fn write_geometry(&self, file: &hdf5::File) -> Result<()> {
        let (group, Encoding { shape, sites, .. }) = (file.create_group("geometry")?, &*self.frames[0].0);
        if self.is_stack {
            h5::write(&group, "frames", &[1], &[1u8])?;
        }
        if let Sites::Free(points) = sites {
            let is_shared = self.frames.iter().all(|(other, _)| other.sites == *sites);
            require!(is_shared, "simulated frames must share one trajectory");
            let image = &shape[usize::from(shape[0] == 1)..];
            let values: Vec<_> = points.iter().flat_map(|&[z, y, x]| [x, y, z]).collect();
            h5::write(&group, "image_shape", &[image.len()], image)?;
            h5::write(&group, "trajectory", &[&self.sample_shape[..], &[3]].concat(), &values)?;
        }
        Ok(())
    }

    fn exports(&self, path: &Path, is_data: bool) -> bool {
        (is_data || self.is_stack) && formats::extension(path) == "cfl"
    }

    /// Coils, spokes and independent frames go where BART looks for them.
    fn export(&self, path: &Path, is_data: bool, image: &Image) -> Result<()> {
        const SLICE_DIMENSION: usize = 13;
        let (frames, inner) = image.array.shape().split_at(usize::from(self.is_stack));
        let with_frames = |mut dimensions: Vec<usize>| {
            frames.iter().for_each(|_| dimensions.resize(SLICE_DIMENSION, 1));
            cfl::write_as(path, &image.array, &[&dimensions[..], frames].concat())
        };
        if !is_data {
            return with_frames(inner.iter().copied().rev().collect());
        }
        let is_off_grid =
            matches!(self.frames[0].0.sites, Sites::Free(_)) && self.sample_shape.len() < cfl::COIL_DIMENSION;
        let mut dimensions: Vec<_> =
            is_off_grid.then_some(1).into_iter().chain(self.sample_shape.iter().copied().rev()).collect();
        require!(dimensions.len() <= cfl::COIL_DIMENSION, "BART has only three dimensions for samples");
        dimensions.resize(cfl::COIL_DIMENSION, 1);
        dimensions.push(inner[0]);
        with_frames(dimensions)
    }
}
