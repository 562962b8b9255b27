//! Summing arrays over the ranks, in an order that depends only on their number.
//!
//! Up a tree, rank 0 would receive and add log2(ranks) whole arrays, one after another. So long arrays
//! are summed by recursive halving (Rabenseifner): partners swap halves, until each rank has the total of
//! its own share, and then the shares are gathered. No rank moves more than two arrays' worth, or three
//! if the ranks are not a power of two.

use std::ops::{AddAssign, Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::Comm;
use super::comm::PIECE_BYTES;

/// A part this short is not halved, because the message to gather it would cost more than that saves.
const SHORT_BYTES: usize = 1 << 15;

impl Comm {
    /// Sums the ranks' values into rank 0's. The others' are left spoilt.
    pub fn sum_to_root<P: Pod + AddAssign>(&self, values: &mut [P]) {
        let (rank, paired) = (self.rank(), 1 << self.size().ilog2());
        // Ranks past a power of two hand everything to those just before it.
        let extra = self.size() - paired;
        if rank >= paired {
            return self.swap_and_add(rank - extra, values, 0..values.len(), 0..0);
        } else if rank + extra >= paired {
            self.swap_and_add(rank + extra, values, 0..0, 0..values.len());
        }
        self.halve(values, 1, paired);
    }

    /// Sums `values` over the ranks below `paired` that differ from this one only in the bits from
    /// `distance` up, into the lowest of them.
    fn halve<P: Pod + AddAssign>(&self, values: &mut [P], distance: usize, paired: usize) {
        if distance == paired {
            return;
        }
        let (partner, len) = (self.rank() ^ distance, values.len());
        let cut = if size_of_val(values) <= SHORT_BYTES { len } else { len / 2 };
        let (kept, given) = if self.rank() < partner { (0..cut, cut..len) } else { (cut..len, 0..cut) };
        self.swap_and_add(partner, values, given.clone(), kept.clone());
        self.halve(&mut values[kept.clone()], 2 * distance, paired);
        match (self.rank() < distance, partner < distance) {
            (true, _) => self.receive(partner, &mut values[given]),
            (_, true) => self.send(partner, &values[kept]),
            _ => {}
        }
    }

    /// Sends the `given` values to `partner`, and adds what it gives to the `kept` ones.
    fn swap_and_add<P: Pod + AddAssign>(
        &self,
        partner: usize,
        values: &mut [P],
        given: Range<usize>,
        kept: Range<usize>,
    ) {
        let piece_len = PIECE_BYTES / size_of::<P>();
        let mut buffer = vec![P::zeroed(); piece_len.min(kept.len())];
        for done in (0..given.len().max(kept.len())).step_by(piece_len) {
            let piece =
                |part: &Range<usize>| part.end.min(part.start + done)..part.end.min(part.start + done + piece_len);
            let incoming = &mut buffer[..piece(&kept).len()];
            self.link().swap(partner, cast_slice(&values[piece(&given)]), partner, cast_slice_mut(incoming));
            values[piece(&kept)].iter_mut().zip(&*incoming).for_each(|(total, term)| *total += *term);
        }
    }

    /// Sums the ranks' values, leaving the total on every rank.
    pub fn sum_all<P: Pod + AddAssign>(&self, values: &mut [P]) {
        self.sum_to_root(values);
        self.broadcast(0, values);
    }
}
