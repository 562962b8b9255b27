//! The SENSE model: each coil sees the image times its map. A block is a coil, and holds the samples
//! of one frame after another.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::encoding::{Encoding, Gain, Scratch};
use super::wide::Wide;
use crate::parallel::{share, threads};
use crate::physics::Linear;

/// Each coil's map in strips; empty for a coil that another rank has.
pub type Maps = Vec<Vec<Wide>>;

/// A slice, a time or a volume: one image, with its own samples. Frames share what they have in common.
#[derive(Clone)]
pub struct Frame {
    pub encoding: Arc<Encoding>,
    pub maps: Arc<Maps>,
}

/// The real and imaginary planes of one frame of a solution.
pub(super) fn planes(x: &[f32], frame: usize, voxels: usize) -> [&[f32]; 2] {
    [0, x.len() / 2].map(|start| &x[start + frame * voxels..][..voxels])
}

pub(super) fn planes_mut(x: &mut [f32], frame: usize, voxels: usize) -> [&mut [f32]; 2] {
    let (real, imaginary) = x.split_at_mut(x.len() / 2);
    [real, imaginary].map(|plane| &mut plane[frame * voxels..][..voxels])
}

/// The threads' memory: each takes some of the coils, with a scratch and a sum of its own.
#[derive(Default)]
pub(super) struct Crew(Vec<(Scratch, Vec<Wide>)>);

impl Crew {
    /// Runs `work` on each coil's task, and returns the members that took part.
    fn each<I: Send>(
        &mut self,
        voxels: usize,
        mut tasks: Vec<I>,
        work: impl Fn(I, &mut Scratch, &mut Vec<Wide>) + Sync,
    ) -> &mut [(Scratch, Vec<Wide>)] {
        let (count, members) = (tasks.len(), threads::count().min(tasks.len()));
        self.0.resize_with(members.max(self.0.len()), Default::default);
        let shares = (0..members).map(|member| tasks.drain(..share(count, member, members).len()).collect::<Vec<_>>());
        threads::each(4 * voxels * count, shares.zip(&mut self.0), |(tasks, (scratch, sum))| {
            sum.clear();
            tasks.into_iter().for_each(|task| work(task, scratch, sum));
        });
        &mut self.0[..members]
    }

    /// Lets `work` add each coil's image, in strips, to a sum, and adds the total to `out`.
    pub fn combine<I: Send>(
        &mut self,
        gain: &Gain,
        tasks: Vec<I>,
        work: impl Fn(I, &mut Scratch, &mut [Wide]) + Sync,
        [real, imaginary]: [&mut [f32]; 2],
    ) {
        let members = self.each(real.len(), tasks, |task, scratch, sum| {
            sum.resize(gain.strips_len(), Wide::default());
            work(task, scratch, sum);
        });
        members.iter().for_each(|(_, sum)| gain.unpack(sum, [real, imaginary]));
    }
}

pub struct Sense {
    frames: Vec<Frame>,
    image: Vec<Wide>,
    crew: Crew,
}

impl Sense {
    /// `frames` are this rank's.
    pub fn new(frames: Vec<Frame>) -> Self {
        Self { frames, image: Vec::new(), crew: Crew::default() }
    }

    fn block_len(&self) -> usize {
        self.frames.iter().map(|frame| frame.encoding.sites.count()).sum()
    }
}

impl Linear<f32> for Sense {
    fn forward(&mut self, x: &[f32], coils: &[usize], batch: &mut [f32]) {
        let (block_len, mut start) = (self.block_len(), 0);
        for (index, Frame { encoding, maps }) in self.frames.iter().enumerate() {
            let range = start..start + encoding.sites.count();
            encoding.gain.pack(planes(x, index, encoding.voxels()), &mut self.image);
            let tasks = coils.iter().zip(cast_slice_mut(batch).chunks_mut(block_len)).collect();
            self.crew.each(encoding.voxels(), tasks, |(&coil, block), scratch, _| {
                encoding.forward(&self.image, Some(&maps[coil]), scratch, &mut block[range.clone()]);
            });
            start = range.end;
        }
    }

    fn adjoint(&mut self, coils: &[usize], batch: &[f32], out: &mut [f32]) {
        let (block_len, mut start) = (self.block_len(), 0);
        for (index, Frame { encoding, maps }) in self.frames.iter().enumerate() {
            let range = start..start + encoding.sites.count();
            self.crew.combine(
                &encoding.gain,
                coils.iter().zip(cast_slice(batch).chunks(block_len)).collect(),
                |(&coil, block), scratch, sum| encoding.adjoint(&block[range.clone()], Some(&maps[coil]), scratch, sum),
                planes_mut(out, index, encoding.voxels()),
            );
            start = range.end;
        }
    }
}
