//! Collective operations. Sums run in a fixed order, so a rerun gives the same bits.

use std::rc::Rc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::link::Link;
use crate::Result;

/// Long messages go in pieces: MPI counts in 32 bits, and a piece this size stays in cache.
pub(super) const PIECE_BYTES: usize = 1 << 20;

/// A group of ranks. Every rank must make the same collective calls in the same order.
#[derive(Clone)]
pub struct Comm {
    link: Option<Rc<Link>>,
    rank: usize,
    size: usize,
}

impl Comm {
    /// This process alone, without MPI.
    pub fn solo() -> Self {
        Self { link: None, rank: 0, size: 1 }
    }

    pub(super) fn over(link: Link) -> Self {
        let (rank, size) = (link.rank(), link.size());
        Self { link: (size > 1).then(|| Rc::new(link)), rank, size }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_root(&self) -> bool {
        self.rank == 0
    }

    /// The ranks that gave the same `group`.
    pub fn split(&self, group: usize) -> Self {
        self.link.as_ref().map_or_else(Self::solo, |link| Self::over(link.split(group)))
    }

    /// The ranks that share this one's memory.
    pub fn node(&self) -> Self {
        self.link.as_ref().map_or_else(Self::solo, |link| Self::over(link.node()))
    }

    pub(super) fn link(&self) -> &Link {
        self.link.as_ref().expect("a lone rank has nobody to talk to")
    }

    /// Sends to another rank, which must `receive` as many values.
    pub fn send<P: Pod>(&self, to: usize, values: &[P]) {
        for piece in cast_slice(values).chunks(PIECE_BYTES) {
            self.link().send(to, piece);
        }
    }

    pub fn receive<P: Pod>(&self, from: usize, values: &mut [P]) {
        for piece in cast_slice_mut(values).chunks_mut(PIECE_BYTES) {
            self.link().receive(from, piece);
        }
    }

    /// Passes values along the line of ranks: each sends `outgoing` to `to` and fills `incoming`
    /// from `from`, both its direct neighbours. Even ranks send first, so that none waits long.
    pub fn shift<P: Pod>(&self, to: Option<usize>, outgoing: &[P], from: Option<usize>, incoming: &mut [P]) {
        for turn in 0..2 {
            match (self.rank % 2 == turn, to, from) {
                (true, Some(to), _) => self.send(to, outgoing),
                (false, _, Some(from)) => self.receive(from, incoming),
                _ => {}
            }
        }
    }

    /// Copies rank `from`'s values to every rank.
    pub fn broadcast<P: Pod>(&self, from: usize, values: &mut [P]) {
        if let Some(link) = &self.link {
            for piece in cast_slice_mut(values).chunks_mut(PIECE_BYTES) {
                link.broadcast(from, piece);
            }
        }
    }

    /// Rank 0's side of a [`Comm::broadcast`], for values that it may only read.
    pub fn broadcast_from_root<P: Pod>(&self, values: &[P]) {
        let mut copy = Vec::<u8>::new();
        for piece in cast_slice(values).chunks(PIECE_BYTES) {
            piece.clone_into(&mut copy);
            self.broadcast(0, &mut copy);
        }
    }

    /// Rank `from`'s value, on every rank. For small things: it travels as JSON, which has no NaN.
    pub fn share<V: Serialize + DeserializeOwned>(&self, from: usize, value: V) -> V {
        if self.size == 1 {
            return value;
        }
        let mut bytes = serde_json::to_vec(&value).expect("shared values are plain data");
        let mut len = [bytes.len()];
        self.broadcast(from, &mut len);
        bytes.resize(len[0], 0);
        self.broadcast(from, &mut bytes);
        serde_json::from_slice(&bytes).expect("every rank shares the same type")
    }

    /// Every rank's value, in rank order.
    pub fn gather_all<P: Pod>(&self, mine: P) -> Vec<P> {
        let mut everyone = vec![mine; self.size];
        if let Some(link) = &self.link {
            link.gather_all(bytemuck::bytes_of(&mine), cast_slice_mut(&mut everyone));
        }
        everyone
    }

    pub fn sum(&self, mine: f64) -> f64 {
        self.gather_all(mine).into_iter().sum()
    }

    pub fn max(&self, mine: f64) -> f64 {
        self.gather_all(mine).into_iter().fold(f64::NEG_INFINITY, f64::max)
    }

    pub fn any(&self, mine: bool) -> bool {
        self.gather_all(u8::from(mine)).contains(&1)
    }

    /// Fails on every rank, with the lowest failing rank's error, if it failed on any.
    /// Call it after anything that can fail on some ranks only, or the others hang.
    pub fn agree<V>(&self, outcome: Result<V>) -> Result<V> {
        let failed = self.gather_all(u8::from(outcome.is_err()));
        match failed.iter().position(|&flag| flag == 1) {
            None => outcome,
            Some(first) => Err(self.share(first, outcome.err()).expect("that rank failed")),
        }
    }

    /// Does `work` on rank 0 alone, and gives every rank its outcome.
    pub fn on_root<V: Serialize + DeserializeOwned>(&self, work: impl FnOnce() -> Result<V>) -> Result<V> {
        let outcome = self.is_root().then(work);
        self.share(0, outcome).expect("rank 0 did the work")
    }
}
