//! Saving and restoring declared state. Arrays are stored whole, in an order that does not depend
//! on the ranks, and pass through rank 0 a piece at a time.

use std::slice::from_ref;

use hdf5::{Dataset, Group};

use crate::field::{Entry, Ledger, Run};
use crate::formats::h5;
use crate::parallel::Comm;
use crate::{Error, Real, Result, require};

/// The most entries that rank 0 holds of another rank's at once.
pub const PIECE: usize = 1 << 21;

/// Hands every rank's pieces to `sink` on rank 0, with their positions. After a failure it goes on
/// receiving, so that no rank is left waiting. Collective.
pub fn funnel<T: Real, P: AsRef<[T]>>(
    comm: &Comm,
    pieces: impl Iterator<Item = (usize, P)>,
    mut sink: impl FnMut(usize, &[T]) -> Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    if comm.is_root() {
        let mut take = |position: usize, values: &[T]| outcome = outcome.clone().and_then(|()| sink(position, values));
        pieces.for_each(|(position, values)| take(position, values.as_ref()));
        let (mut header, mut values) = ([0usize; 2], Vec::new());
        for rank in 1..comm.size() {
            while let [position, len @ (1..)] = {
                comm.receive(rank, &mut header);
                header
            } {
                values.resize(len, T::zero());
                comm.receive(rank, &mut values);
                take(position, &values);
            }
        }
    } else {
        for (position, values) in pieces {
            comm.send(0, &[position, values.as_ref().len()]);
            comm.send(0, values.as_ref());
        }
        comm.send(0, &[0usize; 2]);
    }
    comm.agree(outcome)
}

/// A rank's runs, in pieces.
pub fn pieces<T>(runs: Vec<Run>, values: &[T]) -> impl Iterator<Item = (usize, &[T])> {
    runs.into_iter()
        .flat_map(move |run| (run.global..).step_by(PIECE).zip(values[run.local..][..run.len].chunks(PIECE)))
}

pub fn save_spread<T: Real>(
    group: Option<&Group>,
    comm: &Comm,
    name: &str,
    len: usize,
    runs: Vec<Run>,
    values: &[T],
) -> Result<()> {
    let dataset = comm
        .agree(group.map(|group| group.new_dataset::<T>().shape(len).create(name)).transpose().map_err(Error::from))?;
    funnel(comm, pieces(runs, values), |start, piece| {
        dataset.iter().try_for_each(|dataset| h5::write_box(dataset, from_ref(&(start..start + piece.len())), piece))
    })
}

/// Writes the state into `group`, which rank 0 has. Collective.
pub fn save<T: Real>(ledger: Ledger<'_, T>, group: Option<&Group>, comm: &Comm) -> Result<()> {
    let mut outcome = Ok(());
    for (name, entry) in ledger.entries {
        let written = match (entry, group) {
            (Entry::Field(field), _) => {
                save_spread(group, comm, &name, field.global_len(), field.runs(), field.local())
            }
            (Entry::Data(field), _) => {
                save_spread(group, comm, &name, field.layout().global_len(), field.runs(), field.local())
            }
            (Entry::Numbers(numbers), Some(group)) => h5::write(group, &name, &[numbers.len()], numbers).map(drop),
            (Entry::Number(number), Some(group)) => h5::set(group, &name, *number),
            (Entry::Count(count), Some(group)) => h5::set(group, &name, *count),
            _ => Ok(()),
        };
        outcome = outcome.and(written);
    }
    comm.agree(outcome)
}

pub fn load_spread<T: Real>(dataset: &Dataset, len: usize, runs: Vec<Run>, values: &mut [T]) -> Result<()> {
    require!(dataset.size() == len, "{} has {} entries, where this run needs {len}", dataset.name(), dataset.size());
    for run in runs {
        for (start, piece) in (run.global..).step_by(PIECE).zip(values[run.local..][..run.len].chunks_mut(PIECE)) {
            piece.copy_from_slice(&h5::read_box(dataset, from_ref(&(start..start + piece.len())))?);
        }
    }
    Ok(())
}

/// Reads this rank's share of the state, which must have its memory.
pub fn load<T: Real>(ledger: Ledger<'_, T>, group: &Group) -> Result<()> {
    for (name, entry) in ledger.entries {
        match entry {
            Entry::Field(field) => {
                load_spread(&group.dataset(&name)?, field.global_len(), field.runs(), field.local_mut())?
            }
            Entry::Data(field) => {
                load_spread(&group.dataset(&name)?, field.layout().global_len(), field.runs(), field.local_mut())?
            }
            Entry::Numbers(numbers) => *numbers = group.dataset(&name)?.read_raw()?,
            Entry::Number(number) => *number = group.attr(&name)?.read_scalar()?,
            Entry::Count(count) => *count = group.attr(&name)?.read_scalar()?,
            Entry::Scratch(_) | Entry::Constant(_) => {}
        }
    }
    Ok(())
}
