//! Arrays of which each rank owns a share: making them whole on every rank, and summing them to their owners.
//!
//! Both pass shares round the ranks at halving distances, which suits any number of ranks: each takes log2(ranks)
//! rounds, and the sums run in a fixed order. A round is two messages, as its shares may wrap round the end.

use std::ops::{AddAssign, Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::Comm;

/// MPI counts in 32 bits.
const MESSAGE_BYTES: usize = 1 << 30;

/// Where the share of a rank starts, and for the count of ranks, where the array ends.
pub type Starts<'a> = &'a dyn Fn(usize) -> usize;

/// What a rank swaps in one message of a sum: it gives `far` to the rank `ahead`, and gets `near` from the one `behind`.
struct Swap {
    ahead: usize,
    far: Range<usize>,
    behind: usize,
    near: Range<usize>,
}

impl Comm {
    /// Counting round the ranks from its own, a rank answers for `held` shares. Each round it hands on the further half.
    fn swaps<P>(&self, start: Starts<'_>) -> Vec<Swap> {
        let (rank, size, most) = (self.rank(), self.size(), MESSAGE_BYTES / size_of::<P>());
        // Some shares in a row, as those before the last rank's end and those after it.
        let spans = |first: usize, count: usize| {
            [start(first)..start(size.min(first + count)), 0..start((first + count).saturating_sub(size))]
        };
        let (mut swaps, mut held) = (Vec::new(), size);
        while held > 1 {
            let (kept, given) = (held.div_ceil(2), held / 2);
            let (ahead, behind) = ((rank + kept) % size, (rank + size - kept) % size);
            for (far, near) in spans(ahead, given).into_iter().zip(spans(rank, given)) {
                swaps.extend((0..start(size)).step_by(most).map(|done| {
                    let piece = |span: &Range<usize>| match span.start + done {
                        first if first < span.end => first..span.end.min(first + most),
                        _ => 0..0,
                    };
                    Swap { ahead, far: piece(&far), behind, near: piece(&near) }
                }));
            }
            held = kept;
        }
        swaps
    }

    /// Fills in the other ranks' shares of `values`.
    pub fn gather_shares<P: Pod>(&self, values: &mut [P], start: Starts<'_>) {
        for Swap { ahead, far, behind, near } in self.swaps::<P>(start).into_iter().rev() {
            let [known, wanted] = values.get_disjoint_mut([near, far]).expect("shares do not overlap");
            self.link().swap(behind, cast_slice(known), ahead, cast_slice_mut(wanted));
        }
    }

    /// Leaves in each rank's own share of `values` the sum over all the ranks. The rest is spoilt.
    /// `buffer` is working memory, kept so that a step allocates none.
    pub fn sum_to_shares<P: Pod + AddAssign>(&self, values: &mut [P], start: Starts<'_>, buffer: &mut Vec<P>) {
        for Swap { ahead, far, behind, near } in self.swaps::<P>(start) {
            buffer.resize(buffer.len().max(near.len()), P::zeroed());
            let incoming = &mut buffer[..near.len()];
            self.link().swap(ahead, cast_slice(&values[far]), behind, cast_slice_mut(incoming));
            values[near].iter_mut().zip(&*incoming).for_each(|(total, term)| *total += *term);
        }
    }
}
