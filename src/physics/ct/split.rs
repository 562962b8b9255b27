//! Dividing a scan between ranks.
//!
//! Under the slab split a rank holds some slices, and owns the same rows of every view. Its slices
//! may cast their shadow on other ranks' rows, so it projects onto all the rows that they reach and
//! sends each owner its part to add; the transpose sends the rows the other way.

use std::ops::Range;
use std::rc::Rc;

use super::divergent::{Cone, Fan, Geometry};
use super::parallel::Projector;
use super::rig::Rig;
use super::stack::{self, Resampled, Resampling};
use crate::field::{DataLayout, Grid, Split};
use crate::parallel::{Comm, share};
use crate::physics::{Linear, Model, Setup};
use crate::simd::Level;
use crate::{Result, require};

/// From this many voxels on, a copy of the volume on every rank costs more than any slab's overlap.
const LARGE: usize = 1 << 26;

/// Which detector rows go with which slices.
pub struct Shadows {
    slices: usize,
    rows: usize,
    voxels: usize,
    casting: Casting,
}

enum Casting {
    /// Slice i is row i.
    Direct,
    /// Pairs of a slice and a row that interpolation joins, in either direction.
    Links(Vec<(usize, usize)>),
    Rays(Geometry),
}

impl Shadows {
    pub fn new(rig: &Rig, grid: &Grid) -> Self {
        let [slices, rows] = stack::axes(rig, grid);
        let casting = match (Resampling::between(slices, rows), Resampling::between(rows, slices)) {
            _ if !rig.is_flat => Casting::Rays(rig.geometry(grid)),
            (Some(there), Some(back)) => {
                Casting::Links(there.links().chain(back.links().map(|(row, slice)| (slice, row))).collect())
            }
            _ => Casting::Direct,
        };
        Self { slices: slices.0, rows: rows.0, voxels: grid.voxels(), casting }
    }

    /// The rows that some slices reach; at least one.
    fn reach(&self, slices: Range<usize>) -> Range<usize> {
        match &self.casting {
            Casting::Direct => slices,
            Casting::Rays(geometry) => geometry.shadow(slices),
            Casting::Links(links) => {
                let rows = || links.iter().filter(|link| slices.contains(&link.0)).map(|link| link.1);
                rows().min().unwrap_or(0)..rows().max().unwrap_or(0) + 1
            }
        }
    }

    /// The rows that a rank owns: an equal share, at the end of the detector that its slab is at.
    fn own(&self, rank: usize, ranks: usize) -> Range<usize> {
        let is_upside_down = matches!(&self.casting, Casting::Rays(geometry) if geometry.poses[0].down[2] < 0.0);
        share(self.rows, if is_upside_down { ranks - 1 - rank } else { rank }, ranks)
    }

    /// Slabs exchange far less than the data split does and hold less, so they are the default
    /// unless they come out uneven, or their shadows overlap so much that most rows must travel.
    pub fn best_split(&self, ranks: usize) -> Split {
        let is_faster = || {
            let reached: usize = (0..ranks).map(|rank| self.reach(share(self.slices, rank, ranks)).len()).sum();
            2 * self.slices.next_multiple_of(ranks) <= 3 * self.slices && reached <= 4 * self.rows
        };
        let is_possible = (2..=self.slices.min(self.rows)).contains(&ranks);
        if is_possible && (self.voxels >= LARGE || is_faster()) { Split::Slab } else { Split::Data }
    }

    /// Chooses the split, and which pieces of the views this rank holds. Gives their rows too.
    pub fn divide(&self, setup: &Setup<'_>, rig: &Rig) -> Result<(Split, Rc<DataLayout>, Range<usize>)> {
        let (comm, views, bins) = (setup.comm, rig.poses.len(), rig.detector[1]);
        let split = setup.split.unwrap_or_else(|| self.best_split(comm.size()));
        let owners = (setup.deal)(views, (views / 3).clamp(1, 64))?;
        let lengths = vec![self.rows * bins; views];
        if split == Split::Data {
            return Ok((split, DataLayout::from_owners(&lengths, &owners, 1, comm), 0..self.rows));
        }
        require!(self.slices.min(self.rows) >= comm.size(), at "parallel.split", "slabs need a volume with no fewer slices, and detector rows, than ranks");
        let own = self.own(comm.rank(), comm.size());
        Ok((split, DataLayout::from_pieces(&lengths, vec![own.start * bins..own.end * bins; views], 1, comm), own))
    }
}

/// What one rank projects.
pub struct Share {
    pub slices: Range<usize>,
    /// The rows that they reach, and those that it owns.
    pub rows: Range<usize>,
    pub own_rows: Range<usize>,
    /// `None` if those are the same on every rank.
    pub exchange: Option<Exchange>,
}

impl Share {
    /// Collective.
    pub fn new(shadows: &Shadows, grid: &Grid, own_rows: Range<usize>) -> Self {
        if grid.split == Split::Data || grid.comm.size() == 1 {
            return Self { slices: 0..shadows.slices, rows: own_rows.clone(), own_rows, exchange: None };
        }
        let rows = shadows.reach(grid.slab());
        let everyone = |rows: &Range<usize>| -> Vec<_> {
            grid.comm.gather_all([rows.start, rows.end]).into_iter().map(|[start, end]| start..end).collect()
        };
        let exchange = Exchange { reached: everyone(&rows), owned: everyone(&own_rows), comm: grid.comm.clone() };
        Self { slices: grid.slab(), rows, own_rows, exchange: (exchange.reached != exchange.owned).then_some(exchange) }
    }

    pub fn model(&self, rig: &Rig, grid: &Rc<Grid>, layout: &Rc<DataLayout>) -> Model<f32> {
        let (level, bins, [slices, rows]) = (Level::current(), rig.detector[1], stack::axes(rig, grid));
        let mut projector: Box<dyn Linear<f32>> = match rig.parallel(grid) {
            Some(geometry) => Box::new(Projector::new(&geometry, level)),
            None if rig.is_flat => Box::new(Fan::new(&rig.geometry(grid), level)),
            None => Box::new(Cone::new(&rig.geometry(grid).part(self.slices.clone(), self.rows.clone()), level)),
        };
        if let Some(resampling) = Resampling::between(slices, rows).filter(|_| rig.is_flat) {
            projector =
                Box::new(Resampled { projector, bins, slices_to_rows: resampling.part(&self.slices, &self.rows) });
        }
        let slabs = Slabs { projector, exchange: self.exchange.clone(), bins, reached: Vec::new() };
        Model::linear(slabs, grid, layout)
    }
}

/// The rows that each rank reaches, and owns.
#[derive(Clone)]
pub struct Exchange {
    reached: Vec<Range<usize>>,
    owned: Vec<Range<usize>>,
    comm: Comm,
}

impl Exchange {
    /// Sets this rank's frames of the rows `to`, to the sum of every rank's frames of the rows
    /// `from`. Ranks meet in pairs, in a fixed order, so none deadlocks and the sums repeat. Collective.
    fn transfer(&self, [from, to]: [&[Range<usize>]; 2], frames: &[f32], width: usize, out: &mut [f32]) {
        let (me, size) = (self.comm.rank(), self.comm.size());
        let common =
            |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start)..a.end.min(b.end).max(a.start.max(b.start));
        let within = |rows: Range<usize>, held: &Range<usize>| {
            if rows.is_empty() { 0..0 } else { (rows.start - held.start) * width..(rows.end - held.start) * width }
        };
        let (frame_len, out_len) = (from[me].len() * width, to[me].len() * width);
        out.fill(0.0);
        for other in (0..size.next_power_of_two()).map(|round| me ^ round).filter(|&other| other < size) {
            let sent = within(common(&from[me], &to[other]), &from[me]);
            let taken = within(common(&from[other], &to[me]), &to[me]);
            let add =
                |out: &mut [f32], part: &[f32]| crate::simd::update(&mut out[taken.clone()], [part], |a, [b]| a + b);
            let parts = frames.chunks(frame_len).map(|frame| &frame[sent.clone()]);
            if other == me {
                out.chunks_mut(out_len).zip(parts).for_each(|(out, part)| add(out, part));
                continue;
            }
            let (outgoing, mut incoming) =
                (parts.collect::<Vec<_>>().concat(), vec![0.0; out.len() / out_len * taken.len()]);
            for sends in [me < other, me > other] {
                if sends { self.comm.send(other, &outgoing) } else { self.comm.receive(other, &mut incoming) }
            }
            out.chunks_mut(out_len).zip(incoming.chunks(taken.len().max(1))).for_each(|(out, part)| add(out, part));
        }
    }

    /// From frames of the owned rows, those of the rows that this rank reaches. Collective.
    pub fn spread<'a>(&self, owned: &[f32], width: usize, reached: &'a mut Vec<f32>) -> &'a [f32] {
        let me = self.comm.rank();
        reached.resize(owned.len() / self.owned[me].len() * self.reached[me].len(), 0.0);
        self.transfer([&self.owned, &self.reached], owned, width, reached);
        reached
    }
}

/// A projector of this rank's slices, made into one of the whole volume onto this rank's rows.
struct Slabs {
    projector: Box<dyn Linear<f32>>,
    exchange: Option<Exchange>,
    bins: usize,
    reached: Vec<f32>,
}

impl Linear<f32> for Slabs {
    fn forward(&mut self, x: &[f32], views: &[usize], batch: &mut [f32]) {
        let Some(exchange) = &self.exchange else { return self.projector.forward(x, views, batch) };
        self.reached.resize(views.len() * exchange.reached[exchange.comm.rank()].len() * self.bins, 0.0);
        self.projector.forward(x, views, &mut self.reached);
        exchange.transfer([&exchange.reached, &exchange.owned], &self.reached, self.bins, batch);
    }

    fn adjoint(&mut self, views: &[usize], batch: &[f32], out: &mut [f32]) {
        let frames =
            self.exchange.as_ref().map_or(batch, |exchange| exchange.spread(batch, self.bins, &mut self.reached));
        self.projector.adjoint(views, frames, out);
    }
}
