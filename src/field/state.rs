//! State that is declared before it is allocated. One declaration gives a solver its memory, its
//! checkpoint, its restore, and a memory estimate that runs on a login node.

use super::{DataField, Field};
use crate::Real;

/// Consecutive entries that this rank holds of an array that is spread over the ranks.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub global: usize,
    pub local: usize,
    pub len: usize,
}

pub enum Entry<'a, T> {
    Field(&'a mut Field<T>),
    /// Working memory whose contents do not outlive a step, and so are not saved.
    Scratch(&'a mut Field<T>),
    /// Filled when the job is built, and never changed: it is counted, but neither saved nor cleared.
    Constant(&'a Field<T>),
    Data(&'a mut DataField<T>),
    /// This and the kinds below are the same on every rank.
    Numbers(&'a mut Vec<f64>),
    Number(&'a mut f64),
    Count(&'a mut usize),
}

pub trait State<T> {
    /// Lists everything that is large, and everything that one step leaves for the next.
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>);
}

/// The declared entries, by name.
pub struct Ledger<'a, T> {
    prefix: String,
    pub entries: Vec<(String, Entry<'a, T>)>,
}

impl<'a, T: Real> Ledger<'a, T> {
    pub fn of(state: &'a mut (impl State<T> + ?Sized)) -> Self {
        let mut ledger = Self { prefix: String::new(), entries: Vec::new() };
        state.declare(&mut ledger);
        ledger
    }

    fn add(&mut self, name: &str, entry: Entry<'a, T>) {
        self.entries.push((format!("{}{name}", self.prefix), entry));
    }

    pub fn field(&mut self, name: &str, field: &'a mut Field<T>) {
        self.add(name, Entry::Field(field));
    }

    pub fn scratch(&mut self, name: &str, field: &'a mut Field<T>) {
        self.add(name, Entry::Scratch(field));
    }

    pub fn constant(&mut self, name: &str, field: &'a Field<T>) {
        self.add(name, Entry::Constant(field));
    }

    pub fn data(&mut self, name: &str, field: &'a mut DataField<T>) {
        self.add(name, Entry::Data(field));
    }

    pub fn numbers(&mut self, name: &str, numbers: &'a mut Vec<f64>) {
        self.add(name, Entry::Numbers(numbers));
    }

    pub fn number(&mut self, name: &str, number: &'a mut f64) {
        self.add(name, Entry::Number(number));
    }

    pub fn count(&mut self, name: &str, count: &'a mut usize) {
        self.add(name, Entry::Count(count));
    }

    /// Lists a part's state under `name`.
    pub fn part(&mut self, name: &str, part: &'a mut (impl State<T> + ?Sized)) {
        let outer = self.prefix.len();
        self.prefix.extend([name, "."]);
        part.declare(self);
        self.prefix.truncate(outer);
    }

    /// Gives memory to whatever has none yet.
    pub fn allocate(self) {
        for (_, entry) in self.entries {
            match entry {
                Entry::Field(field) | Entry::Scratch(field) => field.allocate(),
                Entry::Data(field) => field.allocate(),
                Entry::Constant(_) | Entry::Numbers(_) | Entry::Number(_) | Entry::Count(_) => {}
            }
        }
    }

    /// Bytes in solution space and in data space, each summed over the ranks.
    pub fn bytes(&self) -> (usize, usize) {
        let (mut solution, mut data) = (0, 0);
        for (_, entry) in &self.entries {
            match entry {
                Entry::Field(field) | Entry::Scratch(field) => solution += field.global_len(),
                Entry::Constant(field) => solution += field.global_len(),
                Entry::Data(field) => data += field.layout().global_len(),
                Entry::Numbers(_) | Entry::Number(_) | Entry::Count(_) => {}
            }
        }
        (solution * size_of::<T>(), data * size_of::<T>())
    }
}
