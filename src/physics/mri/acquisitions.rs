//! From the readouts of an ISMRMRD file to frames of k-space.

use std::collections::BTreeMap;
use std::sync::Arc;

use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use super::coils::Coils;
use super::encoding::Sites;
use super::scan::{Samples, Scan, Source, check_shape};
use super::settings::{Counter, Settings};
use crate::formats::ismrmrd::{AUXILIARY, CALIBRATION, CALIBRATION_AND_IMAGING, File, Head, NOISE};
use crate::{Result, require};

const COUNTERS: [Counter; 5] = [Counter::Slice, Counter::Contrast, Counter::Set, Counter::Repetition, Counter::Phase];
/// Frames that agree in this many leading counters show the same slice in the same contrast.
const SAME_MAPS: usize = 3;

fn counters(head: &Head) -> [u16; 5] {
    [head.idx.slice, head.idx.contrast, head.idx.set, head.idx.repetition, head.idx.phase]
}

struct Readouts {
    file: File,
    coils: usize,
    /// Each frame's counters and readouts.
    frames: Vec<([u16; 5], Vec<usize>)>,
    /// The readouts of a separate calibration scan.
    references: Vec<usize>,
    /// The k-space grid, and the samples of a row before its oversampling is removed.
    shape: [usize; 3],
    row_len: usize,
    is_cartesian: bool,
    /// From a whole row to the image, and from the cropped image back.
    transforms: [Arc<dyn Fft<f32>>; 2],
}

pub fn open(file: File, settings: &Settings) -> Result<Scan> {
    let (name, header) = (file.path.display().to_string(), &file.header);
    require!(
        settings.axes.is_none() && settings.trajectory.is_none() && settings.radial.is_none(),
        "{name} gives its own axes and trajectory"
    );
    let (mut frames, mut references, mut noise) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
    for (index, head) in file.heads.iter().enumerate().filter(|(_, head)| head.flags & AUXILIARY == 0) {
        let key = counters(head);
        if head.flags & NOISE != 0 {
            noise.push(index);
        } else if head.encoding_space_ref != 0 {
            continue;
        } else if header.separate_calibration && head.flags & (CALIBRATION | CALIBRATION_AND_IMAGING) == CALIBRATION {
            references.push(index);
        } else if settings.select.iter().all(|(&counter, &value)| key[counter as usize] == value) {
            let merged =
                COUNTERS.map(|counter| if settings.merge.contains(&counter) { 0 } else { key[counter as usize] });
            frames.entry(merged).or_default().push(index);
        }
    }
    let frames: Vec<_> = frames.into_iter().collect();
    require!(
        !frames.is_empty(),
        "{name} has no imaging readouts{}",
        if settings.select.is_empty() { "" } else { " that problem.select keeps" }
    );
    let first = file.heads[frames[0].1[0]];
    let (coils, is_cartesian) = (usize::from(first.active_channels), header.trajectory == "cartesian");
    require!(
        is_cartesian || first.trajectory_dimensions >= 2,
        "{name} has a {} trajectory, but its readouts do not store it",
        header.trajectory
    );

    // The grid keeps the encoded field of view, at the reconstruction's resolution if that is finer.
    let (encoded, recon) = (header.encoded, header.recon);
    let widening = [0, 1, 2].map(|axis| encoded.field_of_view[axis] / recon.field_of_view[axis]);
    let mut shape = [0, 1, 2].map(|axis| match encoded.matrix[axis] {
        1 if axis == 0 => 1,
        len if is_cartesian || axis == 0 => len.max((recon.matrix[axis] as f64 * widening[axis]).round() as usize),
        _ => recon.matrix[axis],
    });
    let axes = &[0, 1, 2][usize::from(shape[0] == 1)..];
    check_shape(&shape[axes[0]..])?;
    let (row_len, mut header_for_crop) = (shape[2], header.clone());
    if is_cartesian {
        shape[2] = ((row_len as f64 / widening[2]).round() as usize).clamp(1, row_len);
        header_for_crop.encoded.field_of_view[2] *= shape[2] as f64 / row_len as f64;
    } else {
        header_for_crop.encoded.field_of_view[1..].copy_from_slice(&recon.field_of_view[1..]);
    }
    let mut planner = FftPlanner::new();
    let transforms = [planner.plan_fft_inverse(row_len), planner.plan_fft_forward(shape[2])];
    let count = frames.len();
    let readouts = Readouts { file, coils, frames, references, shape, row_len, is_cartesian, transforms };
    // A scanner also records the noise of coils that it then does not use.
    noise.retain(|&index| usize::from(readouts.file.heads[index].active_channels) == coils);
    let noise = (!noise.is_empty()).then(|| readouts.join(&noise)).transpose()?.map(|(coils, _)| coils);
    let mut scan = Scan {
        noise,
        off_grid: (!is_cartesian).then(Vec::new),
        ..Scan::new(coils, count, shape[axes[0]..].to_vec(), readouts)
    };
    scan.crop(&header_for_crop, axes);
    Ok(scan)
}

impl Readouts {
    fn readout(&self, index: usize) -> Result<crate::formats::ismrmrd::Readout> {
        let readout = self.file.readout(index)?;
        require!(
            readout.coils.len() == self.coils,
            "readout {index} of {} has {} coils, and the first has {}",
            self.file.path.display(),
            readout.coils.len(),
            self.coils
        );
        Ok(readout)
    }

    /// The readouts end to end, with their trajectory as it is stored.
    fn join(&self, indices: &[usize]) -> Result<(Coils, Vec<[f32; 3]>)> {
        let (mut coils, mut points) = (vec![Vec::new(); self.coils], Vec::new());
        for &index in indices {
            let (head, readout) = (&self.file.heads[index], self.readout(index)?);
            coils.iter_mut().zip(readout.coils).for_each(|(coil, more)| coil.extend(more));
            // In a stack of planes kz is the encoding step; in a slice, a third number is a density weight.
            let plane = f32::from(head.idx.kspace_encode_step_2) - self.file.header.centre[0] as f32;
            let depth = |k: &[f32]| if self.shape[0] == 1 { 0.0 } else { k.get(2).copied().unwrap_or(plane) };
            points.extend(
                readout
                    .trajectory
                    .chunks_exact(usize::from(head.trajectory_dimensions).max(2))
                    .map(|k| [depth(k), k[1], k[0]]),
            );
        }
        Ok((coils, points))
    }

    fn off_grid(&self, indices: &[usize]) -> Result<Samples> {
        let (name, (coils, mut points)) = (self.file.path.display(), self.join(indices)?);
        require!(points.len() == coils[0].len(), "some readouts of {name} store no trajectory");
        // The standard leaves the unit open: writers use cycles across the image, or across a voxel.
        for (axis, &len) in self.shape.iter().enumerate() {
            let reach = points.iter().fold(0.0f32, |most, point| most.max(point[axis].abs()));
            require!(
                reach <= len as f32 / 2.0 + 1.0,
                "the trajectory of {name} reaches {reach}, past what {len} voxels hold"
            );
            points.iter_mut().filter(|_| reach < 0.51).for_each(|point| point[axis] *= len as f32);
        }
        Ok(Samples { sites: Sites::Free(points), coils })
    }

    /// Puts readouts on the grid, averaging those that meet.
    fn on_grid(&self, indices: &[usize]) -> Result<Samples> {
        let ([planes, rows, columns], len) = (self.shape, self.row_len);
        let mut lines = BTreeMap::<usize, Vec<usize>>::new();
        for &index in indices {
            let steps =
                [self.file.heads[index].idx.kspace_encode_step_2, self.file.heads[index].idx.kspace_encode_step_1];
            let [z, y] = [0, 1].map(|axis| {
                (usize::from(steps[axis]) + self.shape[axis] / 2).wrapping_sub(self.file.header.centre[axis])
            });
            require!(
                z < planes && y < rows,
                "readout {index} of {} has the steps {steps:?}, outside the encoded matrix",
                self.file.path.display()
            );
            lines.entry(z * rows + y).or_default().push(index);
        }
        let (mut sites, mut coils) = (Vec::new(), vec![Vec::new(); self.coils]);
        for (line, indices) in lines {
            let (mut sums, mut counts) = (vec![vec![Complex32::ZERO; len]; self.coils], vec![0.0f32; len]);
            for index in indices {
                let (head, readout) = (&self.file.heads[index], self.readout(index)?);
                let is_unset = head.center_sample == 0
                    && usize::from(head.number_of_samples) == self.file.header.encoded.matrix[2];
                let centre = usize::from(if is_unset { head.number_of_samples / 2 } else { head.center_sample });
                let places = (0..readout.coils[0].len())
                    .map(|sample| (sample, (sample + readout.skipped + len / 2).wrapping_sub(centre)));
                for (sample, place) in places.filter(|&(_, place)| place < len) {
                    counts[place] += 1.0;
                    sums.iter_mut().zip(&readout.coils).for_each(|(sum, coil)| sum[place] += coil[sample]);
                }
            }
            let source =
                |column: usize| (len / 2) as f64 + (column as f64 - (columns / 2) as f64) * len as f64 / columns as f64;
            let measured: Vec<_> =
                (0..columns).filter(|&column| counts[(source(column).round() as usize).min(len - 1)] > 0.0).collect();
            sites.extend(measured.iter().map(|column| (line * columns + column) as u32));
            for (coil, mut row) in coils.iter_mut().zip(sums) {
                row.iter_mut().zip(&counts).for_each(|(sum, count)| *sum /= count.max(1.0));
                self.remove_oversampling(&mut row);
                coil.extend(measured.iter().map(|&column| row[column]));
            }
        }
        require!(!sites.is_empty(), "the readouts of {} lie outside the encoded matrix", self.file.path.display());
        Ok(Samples { sites: Sites::Grid(sites), coils })
    }

    /// Crops a row's image to its middle. The transforms are unitary, so noise keeps its variance.
    fn remove_oversampling(&self, row: &mut Vec<Complex32>) {
        let (len, kept) = (self.row_len, self.shape[2]);
        if kept < len {
            row.rotate_left(len / 2);
            self.transforms[0].process(row);
            row.drain(kept.div_ceil(2)..len - kept / 2);
            self.transforms[1].process(row);
            row.rotate_right(kept / 2);
            row.iter_mut().for_each(|value| *value /= ((len * kept) as f32).sqrt());
        }
    }

    fn assemble(&self, indices: &[usize]) -> Result<Samples> {
        if self.is_cartesian { self.on_grid(indices) } else { self.off_grid(indices) }
    }
}

impl Source for Readouts {
    fn read(&self, frame: usize) -> Result<Samples> {
        self.assemble(&self.frames[frame].1)
    }

    fn group(&self, frame: usize) -> usize {
        self.frames.partition_point(|(key, _)| key[..SAME_MAPS] < self.frames[frame].0[..SAME_MAPS])
    }

    /// The slice's calibration scan, or else the mean of its repetitions and phases.
    fn calibration(&self, frame: usize) -> Result<Option<Samples>> {
        let key = self.frames[frame].0;
        let mut indices: Vec<_> =
            self.references.iter().copied().filter(|&index| self.file.heads[index].idx.slice == key[0]).collect();
        if indices.is_empty() {
            let alike = self.frames.iter().filter(|(other, _)| other[..SAME_MAPS] == key[..SAME_MAPS]);
            indices.extend(alike.flat_map(|(_, indices)| indices));
        }
        (indices != self.frames[frame].1).then(|| self.assemble(&indices)).transpose()
    }
}
