//! A parallel-hole projector with attenuation and depth-dependent blur.
//!
//! Each ray is sampled by bilinear interpolation, from the camera inward, with all its rows in
//! vectors. The samples are dimmed by the tissue passed so far and sorted into the collimator's bands.

use super::collimator::{Collimator, Diffusion};
use crate::formats::interfile::Camera;
use crate::physics::emission::columns::{Columns, Slab};
use crate::physics::emission::{Sampling, ViewProjector, Volume};
use crate::simd::{Aligned, Floats, Level, Simd, dispatch, update};

/// With one sample a voxel, a voxel's total weight would beat against the rotated grid.
const SAMPLES_PER_VOXEL: f64 = 2.0;

pub struct Projector {
    camera: Camera,
    columns: Columns,
    sampling: Sampling,
    collimator: Collimator,
    diffusion: Diffusion,
    step_mm: f64,
    /// Samples lie within this distance of the axis.
    reach_mm: f64,
    /// The fraction of photons absorbed in half a step, in columns.
    absorbed: Option<Aligned>,
}

impl Projector {
    /// `attenuation` is in 1/cm, on the volume's grid.
    pub fn new(
        camera: &Camera,
        volume: &Volume,
        sampling: Sampling,
        collimator: Collimator,
        attenuation: Option<&[f32]>,
        level: Level,
    ) -> Self {
        let centre_mm = |row: usize| (row as f64 - (camera.rows - 1) as f64 / 2.0) * camera.row_mm;
        let slabs: Vec<_> =
            (0..camera.rows).map(|row| Slab { centre_mm: centre_mm(row), width_mm: camera.row_mm }).collect();
        let columns = Columns::new(volume, &slabs, level);
        let step_mm = volume.spacing[1].min(volume.spacing[2]) / SAMPLES_PER_VOXEL;
        // A bed outside the field of view still absorbs.
        let whole = Volume { radius: f64::INFINITY, ..volume.clone() };
        let absorbed = attenuation.map(|map| {
            let mut absorbed = Aligned::zeros(columns.entries());
            Columns::new(&whole, &slabs, level).fill(map, &mut absorbed);
            absorbed.iter_mut().for_each(|per_cm| *per_cm = -(-*per_cm * step_mm as f32 / 20.0).exp_m1());
            absorbed
        });
        let reach_mm = if absorbed.is_some() { whole.reach() } else { volume.reach() };
        let diffusion = Diffusion::new(camera, columns.depth, collimator.widest_deviation_mm(camera, reach_mm));
        Self { camera: camera.clone(), columns, sampling, collimator, diffusion, step_mm, reach_mm, absorbed }
    }

    /// Where a row of a bin lies on the diffusion's detector.
    fn place(&self, row: usize, bin: usize) -> usize {
        (bin + self.diffusion.margins[0]) * self.diffusion.pitch + self.diffusion.margins[1] + row
    }
}

impl ViewProjector for Projector {
    fn columns(&self) -> &Columns {
        &self.columns
    }

    fn view_len(&self) -> usize {
        self.camera.rows * self.camera.bins
    }

    fn forward(&self, view: usize, columns: &[f32], values: &mut [f32]) {
        dispatch!(self.columns.level, |simd| forward(simd, Rays::new(self, view), columns, values));
    }

    fn back(&self, view: usize, values: &[f32], columns: &mut [f32]) {
        dispatch!(self.columns.level, |simd| back(simd, Rays::new(self, view), values, columns));
    }
}

#[derive(Clone, Copy, Default)]
struct Sample {
    /// The first of the four columns around it, and their weights.
    column: usize,
    weights: [f32; 4],
    /// It lies between this band and the next, which takes `share` of it.
    band: usize,
    share: f32,
}

/// The rays of one view.
struct Rays<'a> {
    projector: &'a Projector,
    angle: f64,
    /// The band and share of each layer, nearest the camera first.
    layers: Vec<(usize, f32)>,
    /// A detector for each band.
    bands: Vec<f32>,
    samples: Vec<Sample>,
    /// From a sample's first column to each of its four.
    corners: [usize; 4],
}

impl<'a> Rays<'a> {
    fn new(projector: &'a Projector, view: usize) -> Self {
        let Projector { camera, collimator, diffusion, step_mm, reach_mm, .. } = projector;
        let turned = view as f64 * camera.extent_deg / camera.views() as f64;
        let angle = (180.0 - camera.start_deg + if camera.clockwise { turned } else { -turned }).to_radians();
        let layer = |index: usize| {
            let distance = camera.radii_mm[view] - (reach_mm - index as f64 * step_mm);
            let steps = collimator.deviation_mm(distance).powi(2) / diffusion.step_variance;
            (steps as usize, steps.fract() as f32)
        };
        let layers: Vec<_> = (0..=(2.0 * reach_mm / step_mm) as usize).map(layer).collect();
        let bands = vec![0.0; (layers[layers.len() - 1].0 + 2) * diffusion.len];
        let [down, right] = projector.columns.strides();
        Self { projector, angle, layers, bands, samples: Vec::new(), corners: [0, right, down, down + right] }
    }

    /// Rays run through the margins too, since their blur reaches the detector.
    fn count(&self) -> usize {
        self.projector.diffusion.len / self.projector.diffusion.pitch * self.projector.sampling.rays
    }

    /// Finds a ray's samples, and returns where its first row lies in a band.
    #[inline(always)]
    fn trace(&mut self, ray: usize) -> usize {
        let Projector { camera, columns, sampling, diffusion, step_mm, reach_mm, .. } = self.projector;
        let bin =
            (ray / sampling.rays) as f64 - diffusion.margins[0] as f64 + sampling.ray_position(ray % sampling.rays);
        let offset = (bin - (camera.bins - 1) as f64 / 2.0) * camera.bin_mm;
        let line = columns.volume.line(self.angle, offset);
        let (start, end) = columns.volume.chord(&line, offset, *reach_mm);
        let last = (((reach_mm - start) / step_mm + 1.0) as usize).min(self.layers.len());
        let first = if start < end { (((reach_mm - end) / step_mm).ceil() as usize).min(last) } else { last };
        let [_, right, down, _] = self.corners;
        self.samples.resize(last - first, Sample::default());
        for ((sample, &(band, share)), layer) in self.samples.iter_mut().zip(&self.layers[first..]).zip(first as i32..)
        {
            let a = reach_mm - f64::from(layer) * step_mm;
            let (y, x) = (line.index(0, a), line.index(1, a));
            let (v, u) = ((y - y.floor()) as f32, (x - x.floor()) as f32);
            let weights = [(1.0 - v) * (1.0 - u), (1.0 - v) * u, v * (1.0 - u), v * u];
            *sample = Sample { column: y as u32 as usize * down + x as u32 as usize * right, weights, band, share };
        }
        ray / sampling.rays * diffusion.pitch + diffusion.margins[1]
    }

    /// The four columns around a sample.
    #[inline(always)]
    fn around<'b>(&self, sample: &Sample, columns: &'b [f32]) -> [&'b [f32]; 4] {
        let ([_, right, down, _], depth) = (self.corners, self.projector.columns.depth);
        let (upper, lower) = (&columns[sample.column..], &columns[sample.column + down..]);
        [&upper[..depth], &upper[right..][..depth], &lower[..depth], &lower[right..][..depth]]
    }
}

/// For each row of a ray, a step's weight times the fraction of its photons that reach the camera.
struct Survival {
    rows: usize,
    /// From the far side of the last step, and from the sample in its middle.
    passed: Aligned,
    at_sample: Aligned,
    step_weight: f32,
}

impl Survival {
    fn new(Projector { camera, sampling, step_mm, .. }: &Projector, lanes: usize) -> Self {
        let (rows, step_weight) = (camera.rows.next_multiple_of(lanes), (step_mm * sampling.weight_per_mm()) as f32);
        Self { rows, passed: Aligned::zeros(rows), at_sample: Aligned::zeros(rows), step_weight }
    }

    #[inline(always)]
    fn start_ray(&mut self) {
        self.passed.fill(self.step_weight);
        self.at_sample.fill(self.step_weight);
    }

    /// Steps to the ray's next sample, and gives the values there, in whole vectors.
    #[inline(always)]
    fn step_to<S: Simd>(&mut self, simd: S, rays: &Rays<'_>, sample: &Sample) -> &[f32] {
        let (passed, at_sample) = (&mut self.passed[..self.rows], &mut self.at_sample[..self.rows]);
        if let Some(absorbed) = &rays.projector.absorbed {
            let around = rays.around(sample, absorbed);
            for row in (0..self.rows).step_by(S::LANES) {
                let half = simd.splat(1.0) - interpolate(simd, around, sample.weights, row);
                let before = simd.load(&passed[row..]);
                simd.store(&mut at_sample[row..], before * half);
                simd.store(&mut passed[row..], before * (half * half));
            }
        }
        at_sample
    }
}

#[inline(always)]
fn interpolate<S: Simd>(simd: S, columns: [&[f32]; 4], weights: [f32; 4], row: usize) -> S::Floats {
    let mut sum = simd.splat(0.0);
    for (column, weight) in columns.into_iter().zip(weights) {
        sum = simd.load(&column[row..]).mul_add(simd.splat(weight), sum);
    }
    sum
}

#[inline(always)]
fn forward<S: Simd>(simd: S, mut rays: Rays<'_>, columns: &[f32], values: &mut [f32]) {
    let (projector, mut bands) = (rays.projector, std::mem::take(&mut rays.bands));
    let Projector { camera, diffusion, .. } = projector;
    let mut survival = Survival::new(projector, S::LANES);
    for ray in 0..rays.count() {
        let place = rays.trace(ray);
        survival.start_ray();
        for sample in &rays.samples {
            let survival = survival.step_to(simd, &rays, sample);
            let around = rays.around(sample, columns);
            let (near, far) = bands[sample.band * diffusion.len + place..].split_at_mut(diffusion.len);
            for row in (0..survival.len()).step_by(S::LANES) {
                let seen = interpolate(simd, around, sample.weights, row) * simd.load(&survival[row..]);
                let (near, far) = (&mut near[row..], &mut far[row..]);
                simd.store(near, seen.mul_add(simd.splat(1.0 - sample.share), simd.load(near)));
                simd.store(far, seen.mul_add(simd.splat(sample.share), simd.load(far)));
            }
        }
    }
    let (mut detector, mut scratch) = (vec![0.0; diffusion.len], Vec::new());
    for band in bands.chunks_exact(diffusion.len).rev() {
        diffusion.step(&mut detector, &mut scratch);
        update(&mut detector, [band], |sum, [value]| sum + value);
    }
    for (row, values) in values.chunks_exact_mut(camera.bins).enumerate() {
        values.iter_mut().enumerate().for_each(|(bin, value)| *value += detector[projector.place(row, bin)]);
    }
}

#[inline(always)]
fn back<S: Simd>(simd: S, mut rays: Rays<'_>, values: &[f32], columns: &mut [f32]) {
    let (projector, mut bands) = (rays.projector, std::mem::take(&mut rays.bands));
    let Projector { camera, diffusion, .. } = projector;
    let (mut detector, mut scratch) = (vec![0.0; diffusion.len], Vec::new());
    for (row, values) in values.chunks_exact(camera.bins).enumerate() {
        values.iter().enumerate().for_each(|(bin, &value)| detector[projector.place(row, bin)] = value);
    }
    for band in bands.chunks_exact_mut(diffusion.len) {
        band.copy_from_slice(&detector);
        diffusion.step(&mut detector, &mut scratch);
    }
    let mut survival = Survival::new(projector, S::LANES);
    for ray in 0..rays.count() {
        let place = rays.trace(ray);
        survival.start_ray();
        for sample in &rays.samples {
            let survival = survival.step_to(simd, &rays, sample);
            let near = &bands[sample.band * diffusion.len + place..];
            let (far, share) = (&near[diffusion.len..], sample.share);
            for row in (0..survival.len()).step_by(S::LANES) {
                let seen = simd
                    .load(&far[row..])
                    .mul_add(simd.splat(share), simd.load(&near[row..]) * simd.splat(1.0 - share));
                let seen = seen * simd.load(&survival[row..]);
                for (corner, weight) in rays.corners.into_iter().zip(sample.weights) {
                    let out = &mut columns[sample.column + corner + row..];
                    simd.store(out, seen.mul_add(simd.splat(weight), simd.load(out)));
                }
            }
        }
    }
}
