//! Convolution of a stack of pictures, its transpose, and its weights' gradient.
//!
//! It is a correlation with zeros outside the picture, as in PyTorch, and filters are
//! (output channel, input channel, row x column) with a side of 3, 5 or 7.

mod patch;
mod product;
mod toom_cook;

use std::ops::Range;

use self::patch::{STRIDE, copy_for, cover};
use self::product::Product;
use self::toom_cook::{POINTS, rows_made, tap_factor};
use super::Tensor;
use crate::parallel::threads;
use crate::simd::{Kernel, Level, MAX_LANES, Simd, update};

pub const SIDES: [usize; 3] = [3, 5, 7];

/// `leaky(filters * input + bias)`, where `leaky` multiplies what is negative by `leak`.
pub fn convolve(level: Level, input: &Tensor, filters: &Tensor, bias: Option<&[f32]>, leak: f32) -> Tensor {
    apply(level, input, &Filters::new(filters, false), bias, leak)
}

/// The transpose of [`convolve`] without its bias and leak.
pub fn convolve_back(level: Level, output: &Tensor, filters: &Tensor) -> Tensor {
    apply(level, output, &Filters::new(filters, true), None, 1.0)
}

/// The gradient of <`output`, filters * `input`> in filters of this `side`.
pub fn filter_gradient(level: Level, input: &Tensor, output: &Tensor, side: usize) -> Tensor {
    // One side's channels go in the lanes. That should be the wider, which transposing can arrange.
    let (inputs, outputs) = (input.shape()[0], output.shape()[0]);
    let is_transposed = inputs > outputs;
    let (input, output) = if is_transposed { (output, input) } else { (input, output) };
    let row_len = output.shape()[0].next_multiple_of(MAX_LANES);
    let bands = bands(input, side);
    let mut sums = vec![Tensor::filled([POINTS, input.shape()[0] * side, row_len], 0.0); bands.len()];
    let tasks = bands.into_iter().zip(&mut sums).map(|(rows, sums)| Gradient { input, output, side, rows, sums });
    threads::each(input.len() * output.shape()[0], tasks, |task| level.run(task));
    let sums = sums.into_iter().reduce(|all, band| all.plus(1.0, &band)).expect("a picture has rows");
    let mut taps = Tensor::filled([side, sums.shape()[1], row_len], 0.0);
    for (tap, plane) in taps.planes_mut().enumerate() {
        sums.planes().enumerate().for_each(|(point, sums)| add_scaled(plane, tap_factor(point, tap, side), sums));
    }
    let mut gradient = Tensor::stale([outputs, inputs, side * side]);
    rearrange(gradient.shape(), is_transposed, row_len, |stored, tap| gradient[stored] = taps[tap]);
    gradient
}

fn add_scaled(target: &mut [f32], factor: f32, source: &[f32]) {
    update(target, [source], |sum, [term]| sum + factor * term);
}

/// Calls `pair` with each weight's index as it is stored, and as (row, input, column, output) with
/// `row_len` outputs. Transposing swaps inputs with outputs, and turns the filter round.
#[inline(always)]
fn rearrange(
    [outputs, inputs, area]: [usize; 3],
    is_transposed: bool,
    row_len: usize,
    mut pair: impl FnMut(usize, usize),
) {
    let side = area.isqrt();
    let (from, to) = if is_transposed { (outputs, inputs) } else { (inputs, outputs) };
    let (from_step, to_step) = if is_transposed { (inputs * area, area) } else { (area, inputs * area) };
    for tap in 0..area {
        let stored = if is_transposed { area - 1 - tap } else { tap };
        for input in 0..from {
            let start = ((tap / side * from + input) * side + tap % side) * row_len;
            (0..to).for_each(|output| pair(stored + input * from_step + output * to_step, start + output));
        }
    }
}

/// Filters at the points, as (point, input x column, output).
struct Filters {
    values: Tensor,
    side: usize,
}

impl Filters {
    fn new(filters: &Tensor, is_transposed: bool) -> Self {
        let [outputs, inputs, area] = filters.shape();
        let (side, (from, to)) = (area.isqrt(), if is_transposed { (outputs, inputs) } else { (inputs, outputs) });
        assert!(SIDES.contains(&side));
        let mut taps = Tensor::stale([side, from * side, to]);
        let (target, source) = (&mut *taps, &**filters);
        rearrange(filters.shape(), is_transposed, to, |stored, tap| target[tap] = source[stored]);
        let mut values = Tensor::filled([POINTS, from * side, to], 0.0);
        for (point, plane) in values.planes_mut().enumerate() {
            taps.planes().enumerate().for_each(|(tap, taps)| add_scaled(plane, tap_factor(point, tap, side), taps));
        }
        Self { values, side }
    }
}

/// A range of rows for each thread.
fn bands(picture: &Tensor, side: usize) -> Vec<Range<usize>> {
    let height = picture.shape()[1];
    let rows = height.div_ceil(threads::count()).next_multiple_of(rows_made(side));
    (0..height).step_by(rows).map(|first| first..height.min(first + rows)).collect()
}

fn apply(level: Level, input: &Tensor, filters: &Filters, bias: Option<&[f32]>, leak: f32) -> Tensor {
    let ([inputs, height, width], [_, steps, outputs]) = (input.shape(), filters.values.shape());
    assert_eq!(inputs * filters.side, steps, "the filters fit the input");
    let mut output = Tensor::stale([outputs, height, width]);
    let mut planes: Vec<_> = output.planes_mut().collect();
    let tasks = bands(input, filters.side).into_iter().map(|rows| {
        let output = planes.iter_mut().filter_map(|plane| plane.split_off_mut(..rows.len() * width)).collect();
        Forward { input, filters, bias, leak, rows, output }
    });
    threads::each(input.len() * outputs, tasks, |task| level.run(task));
    output
}

struct Forward<'a> {
    input: &'a Tensor,
    filters: &'a Filters,
    bias: Option<&'a [f32]>,
    leak: f32,
    rows: Range<usize>,
    /// Those rows of each channel.
    output: Vec<&'a mut [f32]>,
}

impl Kernel for Forward<'_> {
    type Output = ();

    /// Neighbouring pixels are in the lanes, so any number of channels fills them.
    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let ([inputs, _, width], outputs, side) = (self.input.shape(), self.output.len(), self.filters.side);
        let step = |index: usize| [index * outputs, index / side * STRIDE + index % side].map(|offset| offset as u32);
        let steps: Vec<_> = (0..inputs * side).map(step).collect();
        let (mut copy, mut products, mut places) = (copy_for(inputs), copy_for(outputs), Vec::new());
        for patch in cover(self.rows.clone(), width, side, S::LANES) {
            patch.spread::<S, false>(simd, self.input, &mut copy);
            places.clear();
            places.extend(patch.cells().map(|(place, _)| place));
            for ((scalars, vectors), out) in self.filters.values.planes().zip(copy.planes()).zip(products.planes_mut())
            {
                Product { rows: outputs, steps: &steps, scalars, vectors, places: &places, out, out_stride: STRIDE }
                    .run::<S, 1, false>(simd);
            }
            for (channel, band) in self.output.iter_mut().enumerate() {
                let finish = [self.bias.map_or(0.0, |bias| bias[channel]), self.leak];
                let (source, target) = ((&products, channel), (&mut **band, self.rows.start, width));
                match side {
                    3 => patch.collect::<S, { rows_made(3) }>(simd, source, finish, target),
                    5 => patch.collect::<S, { rows_made(5) }>(simd, source, finish, target),
                    _ => patch.collect::<S, { rows_made(7) }>(simd, source, finish, target),
                }
            }
        }
    }
}

struct Gradient<'a> {
    input: &'a Tensor,
    output: &'a Tensor,
    side: usize,
    rows: Range<usize>,
    /// The gradient in the filters at the points, laid out as [`Filters`] with whole vectors of outputs.
    sums: &'a mut Tensor,
}

impl Kernel for Gradient<'_> {
    type Output = ();

    /// The output's channels are in the lanes, so the sum over pixels never crosses them.
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let ([inputs, _, width], outputs) = (self.input.shape(), self.output.shape()[0]);
        let (side, row_len) = (self.side, self.sums.shape()[2]);
        let places: Vec<_> = (0..outputs).step_by(S::LANES).collect();
        let (mut copy, mut pulled, mut steps) = (copy_for(inputs), copy_for(outputs), Vec::new());
        let mut by_pixel = Tensor::stale([1, STRIDE, row_len]);
        for patch in cover(self.rows.clone(), width, side, S::LANES) {
            patch.spread::<S, false>(simd, self.input, &mut copy);
            patch.spread::<S, true>(simd, self.output, &mut pulled);
            let cells: Vec<_> = patch.cells().collect();
            steps.clear();
            for &(place, lanes) in &cells {
                steps.extend((place..place + lanes).map(|pixel| [pixel as u32, (pixel * row_len) as u32]));
            }
            for ((scalars, pulled), sums) in copy.planes().zip(pulled.planes()).zip(self.sums.planes_mut()) {
                for &first in &places {
                    for &(place, _) in &cells {
                        let mut square = [simd.splat(0.0); MAX_LANES];
                        for (lane, values) in square[..S::LANES].iter_mut().enumerate() {
                            *values = simd.load(&pulled[(first + lane).min(outputs - 1) * STRIDE + place..]);
                        }
                        simd.transpose(&mut square);
                        for (lane, values) in square[..S::LANES].iter().enumerate() {
                            simd.store(&mut by_pixel[(place + lane) * row_len + first..], *values);
                        }
                    }
                }
                for column in 0..side {
                    let (scalars, out) = (&scalars[column..], &mut sums[column * row_len..]);
                    let (vectors, out_stride) = (&*by_pixel, side * row_len);
                    Product { rows: inputs, steps: &steps, scalars, vectors, places: &places, out, out_stride }
                        .run::<S, STRIDE, true>(simd);
                }
            }
        }
    }
}
