//! Bytes between ranks, over MPI.

use mpi::environment::{Threading, Universe};
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;

use crate::timing::count_traffic;
use crate::{Error, Result};

/// Keeps MPI initialised.
pub struct Runtime(#[expect(dead_code, reason = "dropping it finalises MPI")] Universe);

pub struct Link(SimpleCommunicator);

pub fn start() -> Result<(Runtime, Link)> {
    let (universe, _) =
        mpi::initialize_with_threading(Threading::Funneled).ok_or_else(|| Error::run("MPI was already initialised"))?;
    // Unwinding would finalise MPI on one rank, which waits for the others for ever.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        SimpleCommunicator::world().abort(1)
    }));
    let world = Link(universe.world());
    Ok((Runtime(universe), world))
}

impl Link {
    pub fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    pub fn size(&self) -> usize {
        self.0.size() as usize
    }

    /// The messages that follow one another in a collective call, if MPI uses a tree.
    fn rounds(&self) -> u32 {
        self.size().next_power_of_two().ilog2()
    }

    pub fn send(&self, to: usize, bytes: &[u8]) {
        count_traffic(1, bytes.len());
        self.0.process_at_rank(to as i32).send(bytes);
    }

    pub fn receive(&self, from: usize, bytes: &mut [u8]) {
        count_traffic(1, bytes.len());
        self.0.process_at_rank(from as i32).receive_into(bytes);
    }

    /// Sends and receives at once. A link carries both directions together, so it counts as one message.
    pub fn swap(&self, to: usize, outgoing: &[u8], from: usize, incoming: &mut [u8]) {
        count_traffic(1, outgoing.len().max(incoming.len()));
        let [to, from] = [to, from].map(|rank| self.0.process_at_rank(rank as i32));
        mpi::point_to_point::send_receive_into(outgoing, &to, incoming, &from);
    }

    pub fn broadcast(&self, from: usize, bytes: &mut [u8]) {
        count_traffic(self.rounds(), bytes.len());
        self.0.process_at_rank(from as i32).broadcast_into(bytes);
    }

    pub fn gather_all(&self, mine: &[u8], everyone: &mut [u8]) {
        count_traffic(self.rounds(), everyone.len() - mine.len());
        self.0.all_gather_into(mine, everyone);
    }

    pub fn split(&self, group: usize) -> Self {
        let part = self.0.split_by_color(Color::with_value(group as i32));
        Self(part.expect("every rank gives a defined colour"))
    }

    pub fn node(&self) -> Self {
        Self(self.0.split_shared(self.0.rank()))
    }
}
