//! Vectors in data space, cut into blocks.

use std::ops::Range;
use std::rc::Rc;

use super::Run;
use crate::Real;
use crate::parallel::Comm;

/// The blocks of the data (views, shots, coils, ranges of rows), and this rank's piece of each.
///
/// Lengths count real numbers. Under the data split a piece is a whole block or empty.
pub struct DataLayout {
    global_starts: Vec<usize>,
    local_starts: Vec<usize>,
    pieces: Vec<Range<usize>>,
    /// 1 for real data; 2 for complex data, as adjacent pairs.
    pub components: usize,
    pub comm: Comm,
}

fn starts(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut starts = vec![0];
    lengths.for_each(|len| starts.push(starts[starts.len() - 1] + len));
    starts
}

impl DataLayout {
    /// `pieces[b]` is the part of block `b` that this rank owns. Each entry must have one owner.
    pub fn from_pieces(lengths: &[usize], pieces: Vec<Range<usize>>, components: usize, comm: &Comm) -> Rc<Self> {
        let local_starts = starts(pieces.iter().map(Range::len));
        Rc::new(Self {
            global_starts: starts(lengths.iter().copied()),
            local_starts,
            pieces,
            components,
            comm: comm.clone(),
        })
    }

    /// Block `b` belongs, whole, to rank `owners[b]`.
    pub fn from_owners(lengths: &[usize], owners: &[usize], components: usize, comm: &Comm) -> Rc<Self> {
        let pieces = lengths.iter().zip(owners).map(|(&len, &owner)| 0..if owner == comm.rank() { len } else { 0 });
        Self::from_pieces(lengths, pieces.collect(), components, comm)
    }

    pub fn blocks(&self) -> usize {
        self.pieces.len()
    }

    /// The blocks of which this rank owns some part.
    pub fn local_blocks(&self) -> Vec<usize> {
        (0..self.blocks()).filter(|&block| !self.pieces[block].is_empty()).collect()
    }

    pub fn block_len(&self, block: usize) -> usize {
        self.global_starts[block + 1] - self.global_starts[block]
    }

    pub fn piece(&self, block: usize) -> Range<usize> {
        self.pieces[block].clone()
    }

    pub fn global_len(&self) -> usize {
        self.global_starts[self.blocks()]
    }

    /// This rank's entries in the given blocks.
    pub fn batch_len(&self, blocks: &[usize]) -> usize {
        blocks.iter().map(|&block| self.pieces[block].len()).sum()
    }

    /// Cuts a batch, which is this rank's pieces of `blocks` one after another, into those pieces.
    pub fn cut<'a, T>(&self, blocks: &[usize], mut batch: &'a mut [T]) -> impl Iterator<Item = (usize, &'a mut [T])> {
        blocks.iter().map(move |&block| {
            (block, batch.split_off_mut(..self.pieces[block].len()).expect("the batch covers its blocks"))
        })
    }

    fn local_range(&self, block: usize) -> Range<usize> {
        self.local_starts[block]..self.local_starts[block + 1]
    }
}

/// One number for each entry of the data that this rank owns.
#[derive(Clone)]
pub struct DataField<T> {
    layout: Rc<DataLayout>,
    values: Vec<T>,
}

impl<T: Real> DataField<T> {
    /// A field that has a size but no memory yet; see [`super::State`].
    pub fn declared(layout: &Rc<DataLayout>) -> Self {
        Self { layout: layout.clone(), values: Vec::new() }
    }

    pub fn zeros(layout: &Rc<DataLayout>) -> Self {
        let mut field = Self::declared(layout);
        field.allocate();
        field
    }

    pub fn allocate(&mut self) {
        if self.values.is_empty() {
            self.values = vec![T::zero(); self.layout.local_starts[self.layout.blocks()]];
        }
    }

    pub fn layout(&self) -> &Rc<DataLayout> {
        &self.layout
    }

    /// This rank's piece of a block.
    pub fn block(&self, block: usize) -> &[T] {
        &self.values[self.layout.local_range(block)]
    }

    pub fn block_mut(&mut self, block: usize) -> &mut [T] {
        &mut self.values[self.layout.local_range(block)]
    }

    /// This rank's pieces, in block order.
    pub fn local(&self) -> &[T] {
        &self.values
    }

    pub fn local_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// Where this rank's entries lie in the whole data.
    pub fn runs(&self) -> Vec<Run> {
        let layout = &self.layout;
        let run = |block: usize| Run {
            global: layout.global_starts[block] + layout.pieces[block].start,
            local: layout.local_starts[block],
            len: layout.pieces[block].len(),
        };
        layout.local_blocks().into_iter().map(run).collect()
    }
}

/// What a prediction is fitted to: the term for entry j is `weights[j] loss(F[j] + offset[j], observed[j])`.
pub struct Data<T> {
    /// NaN marks an entry that is left out of the fit, such as a dead pixel.
    pub observed: DataField<T>,
    /// Both parts of a complex entry have the same weight.
    pub weights: Option<DataField<T>>,
    /// A known addition to the prediction, such as randoms and scatter.
    pub offset: Option<DataField<T>>,
}

impl<T: Real> Data<T> {
    pub fn new(observed: DataField<T>) -> Self {
        Self { observed, weights: None, offset: None }
    }

    pub fn layout(&self) -> &Rc<DataLayout> {
        self.observed.layout()
    }

    pub fn block(&self, block: usize) -> Datum<'_, T> {
        Datum {
            block,
            components: self.layout().components,
            observed: self.observed.block(block),
            weights: self.weights.as_ref().map(|weights| weights.block(block)),
            offset: self.offset.as_ref().map(|offset| offset.block(block)),
        }
    }
}

/// This rank's piece of one block of [`Data`].
#[derive(Clone, Copy)]
pub struct Datum<'a, T> {
    pub block: usize,
    pub components: usize,
    pub observed: &'a [T],
    pub weights: Option<&'a [T]>,
    pub offset: Option<&'a [T]>,
}
