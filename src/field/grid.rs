//! The grid that a solution lives on, and this rank's share of it.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::parallel::{Comm, share};

/// How a job is divided between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Split {
    /// Rank 0 holds the solution, and each rank holds some blocks of the data.
    Data,
    /// Each rank holds a range of the solution's first axis, and a piece of each block.
    Slab,
}

#[derive(Clone)]
pub struct Grid {
    /// One to three axes, slowest first, with the margin.
    pub shape: Vec<usize>,
    pub spacing: Vec<f64>,
    /// Entries at both ends of each axis that are solved for but cropped from the result.
    pub margin: Vec<usize>,
    /// 1 for a real solution; 2 for a complex one, as a real plane and then an imaginary plane.
    pub components: usize,
    /// Entries at the end that no regulariser or bound touches, such as a regression's intercepts.
    pub unpenalised: usize,
    /// In slabs, ranks past the number of planes on the first axis hold nothing.
    pub split: Split,
    pub comm: Comm,
}

impl Grid {
    /// A real grid of unit spacing under the data split.
    pub fn new(shape: &[usize], comm: &Comm) -> Self {
        Self {
            shape: shape.to_vec(),
            spacing: vec![1.0; shape.len()],
            margin: vec![0; shape.len()],
            components: 1,
            unpenalised: 0,
            split: Split::Data,
            comm: comm.clone(),
        }
    }

    /// The shape of the result.
    pub fn visible_shape(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.margin).map(|(len, margin)| len - 2 * margin).collect()
    }

    pub fn voxels(&self) -> usize {
        self.shape.iter().product()
    }

    /// Voxels in one step along the first axis.
    pub fn plane_len(&self) -> usize {
        self.shape[1..].iter().product()
    }

    /// How many ranks, from rank 0 on, hold a part of a field.
    pub fn holders(&self) -> usize {
        match self.split {
            Split::Data => 1,
            Split::Slab => self.comm.size().min(self.shape[0]),
        }
    }

    /// The voxels of the ranks before `rank`.
    pub fn voxels_before(&self, rank: usize) -> usize {
        if rank < self.holders() { self.slab_of(rank).start * self.plane_len() } else { self.voxels() }
    }

    /// The part of the first axis that `rank` holds.
    pub fn slab_of(&self, rank: usize) -> Range<usize> {
        if rank < self.holders() { share(self.shape[0], rank, self.holders()) } else { 0..0 }
    }

    pub fn slab(&self) -> Range<usize> {
        self.slab_of(self.comm.rank())
    }

    pub fn local_voxels(&self) -> usize {
        self.slab().len() * self.plane_len()
    }

    /// How many of this rank's entries of a solution, from the first, the bounds and the l1 and l2 terms apply to.
    pub fn penalised(&self) -> usize {
        (self.components * self.local_voxels()).saturating_sub(self.unpenalised)
    }

    /// The ranks that hold the planes just before and just after this one's.
    pub fn neighbours(&self) -> (Option<usize>, Option<usize>) {
        let (rank, holders) = (self.comm.rank(), self.holders());
        (rank.checked_sub(1).filter(|_| rank < holders), (rank + 1 < holders).then_some(rank + 1))
    }

    /// The box of the result that this rank holds, in the result's own indices.
    pub fn visible_region(&self) -> Vec<Range<usize>> {
        let mut region: Vec<_> = self.visible_shape().into_iter().map(|len| 0..len).collect();
        let clip = |plane: usize| plane.saturating_sub(self.margin[0]).min(region[0].end);
        region[0] = clip(self.slab().start)..clip(self.slab().end);
        region
    }

    /// Where each row of [`Grid::visible_region`] lies in this rank's voxels, in order.
    pub fn visible_rows(&self) -> Vec<Range<usize>> {
        let region = self.visible_region();
        let last = region.len() - 1;
        let mut starts = vec![0];
        for (axis, range) in region.iter().enumerate() {
            let first_held = if axis == 0 { self.slab().start } else { 0 };
            let indices = if axis == last { range.start..range.end.min(range.start + 1) } else { range.clone() };
            let local = indices.map(|i| i + self.margin[axis] - first_held);
            starts = starts.iter().flat_map(|start| local.clone().map(move |i| start * self.shape[axis] + i)).collect();
        }
        starts.into_iter().map(|start| start..start + region[last].len()).collect()
    }
}
