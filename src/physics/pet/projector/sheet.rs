//! The kernels: the image on one sheet, and the lines in it.

use std::f64::consts::PI;

use super::{Comb, Projector, radial_mm};
use crate::formats::interfile::Scanner;
use crate::physics::emission::columns::Columns;
use crate::physics::pet::timing::TimeWeights;
use crate::simd::{Aligned, Floats, Integers, MAX_LANES, Simd};

/// A mashed view lies in the middle of those that it sums.
fn view_angle(scanner: &Scanner, view: usize) -> f64 {
    let (detectors, views) = (scanner.detectors_per_ring, scanner.views);
    let mashing = if detectors.is_multiple_of(2 * views) { detectors / (2 * views) } else { 1 };
    scanner.view_offset_deg.to_radians() + PI * (view as f64 / views as f64 + (mashing - 1) as f64 / detectors as f64)
}

/// The path of the current sheet through the image, and its working memory.
pub struct Sheet<'a> {
    projector: &'a Projector,
    angle: f64,
    /// For each step, the first of the two columns that it lies between, and the second's share.
    crossings: Vec<(usize, f32)>,
    /// Entries from that first column to the second.
    across: usize,
    /// The first step's place on the line and the distance between steps, over half the line's length.
    along: [f32; 2],
    half_length_mm: f64,
    /// The transaxial length of a step, in the data's unit.
    weight: f64,
    times: TimeWeights,
    /// A row of z for each step.
    rows: Aligned,
    /// For each step of the current segment: the entries of `rows` below and above its first line,
    /// as integers' bits, and the share of the one above.
    taps: [Aligned; 3],
    /// A vector of lines for each step.
    samples: Aligned,
}

impl<'a> Sheet<'a> {
    pub fn new(projector: &'a Projector, view: usize) -> Self {
        let Columns { volume, depth, .. } = &projector.columns;
        let steps = volume.shape[1].max(volume.shape[2]) + 2;
        Self {
            projector,
            angle: view_angle(&projector.scanner, view),
            crossings: Vec::with_capacity(steps),
            across: 0,
            along: [0.0; 2],
            half_length_mm: 0.0,
            weight: 0.0,
            times: TimeWeights::default(),
            rows: Aligned::zeros((steps + 1) * depth + 2 * MAX_LANES),
            taps: std::array::from_fn(|_| Aligned::zeros(steps)),
            samples: Aligned::zeros(steps * MAX_LANES),
        }
    }

    /// Finds the steps of one of a bin's rays, and returns whether there are any.
    #[inline(always)]
    fn trace(&mut self, bin: usize, ray: usize) -> bool {
        let Projector { scanner, columns, sampling, time_kernel, .. } = self.projector;
        let offset = radial_mm(scanner, bin as f64 + sampling.ray_position(ray));
        let line = columns.volume.line(self.angle, offset);
        let (start, end) = columns.volume.chord(&line, offset, columns.volume.reach().min(scanner.radius_mm));
        let main = usize::from(line.per_mm[1].abs() > line.per_mm[0].abs());
        let (one, other) = (line.index(main, start), line.index(main, end));
        let indices = one.min(other).ceil() as usize..one.max(other) as usize + 1;
        if start >= end || indices.is_empty() {
            return false;
        }
        let (step_mm, strides) = (line.per_mm[main].recip(), columns.strides());
        let first_mm = (indices.start as f64 - line.at_zero[main]) * step_mm;
        let (first, slope) = (line.index(1 - main, first_mm), line.per_mm[1 - main] * step_mm);
        self.crossings.resize(indices.len(), (0, 0.0));
        for (step, crossing) in (0u32..).zip(&mut self.crossings) {
            let place = first + f64::from(step) * slope;
            let column = (indices.start + step as usize) * strides[main] + place as u32 as usize * strides[1 - main];
            *crossing = (column, (place - place.floor()) as f32);
        }
        self.across = strides[1 - main];
        self.half_length_mm = (scanner.radius_mm.powi(2) - offset * offset).sqrt();
        self.along = [first_mm, step_mm].map(|mm| (mm / self.half_length_mm) as f32);
        self.weight = step_mm.abs() * sampling.weight_per_mm();
        match time_kernel {
            Some(kernel) => kernel.weigh(first_mm, step_mm, indices.len(), &mut self.times),
            None => self.times.set_uniform(indices.len()),
        }
        true
    }

    /// Sets the taps of a segment, and returns the length of one of its steps. The taps lie within
    /// their own row, or one entry past it, as every height is clamped to those that the slabs cover.
    #[inline(always)]
    fn tilt<S: Simd>(&mut self, simd: S, comb: &Comb) -> f32 {
        let (halving, odd_offset) = (simd.splat_integer(comb.halving), simd.splat_integer(comb.odd_offset));
        for first in (0..self.crossings.len()).step_by(S::LANES) {
            let steps = simd.lane_numbers() + simd.splat_integer(first as i32);
            let along = simd.to_floats(steps).mul_add(simd.splat(self.along[1]), simd.splat(self.along[0]));
            let along = along.max(simd.splat(-1.0)).min(simd.splat(1.0));
            let height = along.neg_mul_add(simd.splat(comb.fall), simd.splat(comb.height));
            let row = steps * simd.splat_integer(self.projector.columns.depth as i32) + simd.splat_integer(comb.start);
            for (side, taps) in self.taps[..2].iter_mut().enumerate() {
                let slab = simd.truncate(height) + simd.splat_integer(side as i32);
                let entry = row + slab.shift_right(comb.halving) + slab.and(halving) * odd_offset;
                simd.store(&mut taps[first..], simd.floats_from_bits(entry));
            }
            simd.store(&mut self.taps[2][first..], height - height.floor());
        }
        let slope = f64::from(comb.fall) * self.projector.scanner.ring_spacing_mm / 2.0 / self.half_length_mm;
        (self.weight * (1.0 + slope * slope).sqrt()) as f32
    }

    /// Sets `samples` to the sheet along a vector of the segment's lines, from line `first` on. Lanes
    /// past the segment's end read whatever follows, and are never used.
    #[inline(always)]
    fn sample<S: Simd>(&mut self, simd: S, first: usize) {
        let (rows, [below, above, shares]) = (self.rows[first..].as_ptr(), &self.taps);
        let taps = below.iter().zip(above.iter()).zip(&shares[..self.crossings.len()]);
        for (((below, above), &share), sample) in taps.zip(self.samples.chunks_exact_mut(S::LANES)) {
            // SAFETY: line `first` is at most one entry past its row (see `tilt`), and `rows` has a
            // spare row and two vectors after the last.
            let (below, above) = unsafe {
                (simd.read(rows.add(below.to_bits() as usize)), simd.read(rows.add(above.to_bits() as usize)))
            };
            simd.store(sample, mix(simd, below, above, share));
        }
    }

    /// The transpose of [`Sheet::sample`], which also zeroes `samples`. Lanes past the segment's end
    /// add zero. One side is finished before the other, as a load that overlaps a recent store stalls.
    #[inline(always)]
    fn spread<S: Simd>(&mut self, simd: S, first: usize) {
        let rows = self.rows[first..].as_mut_ptr();
        for side in 0..2 {
            let taps = self.taps[side].iter().zip(&self.taps[2][..self.crossings.len()]);
            for ((entry, &share), sample) in taps.zip(self.samples.chunks_exact_mut(S::LANES)) {
                let share = simd.splat(if side == 0 { 1.0 - share } else { share });
                // SAFETY: as in `sample`.
                unsafe {
                    let target = rows.add(entry.to_bits() as usize);
                    simd.write(target, simd.load(sample).mul_add(share, simd.read(target)));
                }
                if side == 1 {
                    simd.store(sample, simd.splat(0.0));
                }
            }
        }
    }
}

#[inline(always)]
pub fn forward<S: Simd>(simd: S, mut sheet: Sheet<'_>, columns: &[f32], values: &mut [f32]) {
    let Projector { scanner, combs, sampling, columns: Columns { depth, .. }, .. } = sheet.projector;
    let (bins, planes) = (scanner.bins, scanner.planes());
    for ray in 0..bins * sampling.rays {
        let bin = ray / sampling.rays;
        if !sheet.trace(bin, ray % sampling.rays) {
            continue;
        }
        for (&(column, share), row) in sheet.crossings.iter().zip(sheet.rows.chunks_exact_mut(*depth)) {
            let (near, far) = (&columns[column..][..*depth], &columns[column + sheet.across..][..*depth]);
            let pairs = near.chunks_exact(S::LANES).zip(far.chunks_exact(S::LANES));
            for (out, (near, far)) in row.chunks_exact_mut(S::LANES).zip(pairs) {
                simd.store(out, mix(simd, simd.load(near), simd.load(far), share));
            }
        }
        for comb in combs {
            let length = sheet.tilt(simd, comb);
            for first in (0..comb.planes).step_by(S::LANES) {
                sheet.sample(simd, first);
                for (time, (steps, start)) in sheet.times.bins.iter().enumerate() {
                    let samples = &sheet.samples[steps.start * S::LANES..steps.end * S::LANES];
                    let mut sums = [0.0; MAX_LANES];
                    simd.store(
                        &mut sums,
                        weighted_sum(simd, samples, &sheet.times.weights[*start..]) * simd.splat(length),
                    );
                    let out = &mut values[(time * planes + comb.first_plane + first) * bins + bin..];
                    for (lane, sum) in sums[..S::LANES.min(comb.planes - first)].iter().enumerate() {
                        out[lane * bins] += sum;
                    }
                }
            }
        }
    }
}

#[inline(always)]
pub fn back<S: Simd>(simd: S, mut sheet: Sheet<'_>, values: &[f32], columns: &mut [f32]) {
    let Projector { scanner, combs, sampling, columns: Columns { depth, .. }, .. } = sheet.projector;
    let (bins, planes) = (scanner.bins, scanner.planes());
    for ray in 0..bins * sampling.rays {
        let bin = ray / sampling.rays;
        if !sheet.trace(bin, ray % sampling.rays) {
            continue;
        }
        sheet.rows[..sheet.crossings.len() * depth].fill(0.0);
        for comb in combs {
            let length = sheet.tilt(simd, comb);
            for first in (0..comb.planes).step_by(S::LANES) {
                for (time, (steps, start)) in sheet.times.bins.iter().enumerate() {
                    let mut lines = [0.0; MAX_LANES];
                    let source = &values[(time * planes + comb.first_plane + first) * bins + bin..];
                    for (lane, line) in lines[..S::LANES.min(comb.planes - first)].iter_mut().enumerate() {
                        *line = source[lane * bins];
                    }
                    let lines = simd.load(&lines) * simd.splat(length);
                    let samples =
                        sheet.samples[steps.start * S::LANES..steps.end * S::LANES].chunks_exact_mut(S::LANES);
                    for (sample, &weight) in samples.zip(&sheet.times.weights[*start..]) {
                        simd.store(sample, lines.mul_add(simd.splat(weight), simd.load(sample)));
                    }
                }
                sheet.spread(simd, first);
            }
        }
        for (&(column, share), row) in sheet.crossings.iter().zip(sheet.rows.chunks_exact(*depth)) {
            for (column, share) in [(column, 1.0 - share), (column + sheet.across, share)] {
                for (out, row) in columns[column..][..*depth].chunks_exact_mut(S::LANES).zip(row.chunks_exact(S::LANES))
                {
                    simd.store(out, simd.load(row).mul_add(simd.splat(share), simd.load(out)));
                }
            }
        }
    }
}

/// `(1 - share) one + share other`, which is never negative if they are not.
#[inline(always)]
fn mix<S: Simd>(simd: S, one: S::Floats, other: S::Floats, share: f32) -> S::Floats {
    let share = simd.splat(share);
    other.mul_add(share, one.neg_mul_add(share, one))
}

/// The sum of each vector of `samples` times its weight.
#[inline(always)]
fn weighted_sum<S: Simd>(simd: S, samples: &[f32], weights: &[f32]) -> S::Floats {
    let mut sums = [simd.splat(0.0); 4];
    let groups = samples.chunks_exact(4 * S::LANES);
    for (sample, &weight) in groups.remainder().chunks_exact(S::LANES).zip(&weights[4 * groups.len()..]) {
        sums[0] = simd.load(sample).mul_add(simd.splat(weight), sums[0]);
    }
    for (group, weights) in groups.zip(weights.as_chunks::<4>().0) {
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum = simd.load(&group[k * S::LANES..]).mul_add(simd.splat(weights[k]), *sum);
        }
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}
