//! The dense blocks of a front, in double precision: assembling and inverting them.

use num_complex::Complex64;

use super::product::{Entries, Product, Rows};
use crate::simd::Aligned;

/// Doubles in a cache line. Rows are padded to it, and it is the block of the inversion.
pub const LINE: usize = 8;
/// Stands in for a pivot that is smaller still.
const LEAST_PIVOT: f64 = 1e-10;

/// Rows of real parts, each followed by its imaginary parts if there are any.
#[derive(Default)]
pub struct Dense {
    pub buffer: Aligned<f64>,
    pub width: usize,
    pub stride: usize,
    parts: usize,
}

impl Dense {
    pub fn reshape(&mut self, rows: usize, columns: usize, parts: usize) -> &mut [f64] {
        (self.width, self.parts) = (columns.next_multiple_of(LINE), parts);
        // An odd number of lines keeps a long column out of a single cache set.
        self.stride = if rows > 2 * LINE { (self.width * parts) | LINE } else { self.width * parts };
        self.buffer.room(rows * self.stride)
    }

    pub fn entries(&mut self, row: usize, column: usize) -> Entries<f64> {
        let first = self.buffer.as_mut_ptr().wrapping_add(row * self.stride + column);
        Entries { first, down: self.stride, across: 1, imaginary: self.width }
    }

    pub fn rows<'a>(&mut self, index: &'a [u32], column: usize) -> Rows<'a, f64> {
        Rows { first: self.entries(0, column).first.cast_mut(), index, stride: self.stride, imaginary: self.width }
    }

    /// Adds `rows` of a child's upper triangle. Its columns go to `columns`, and its
    /// row i to row `places[i] - columns.skipped`.
    #[inline(always)]
    pub fn extend_add(&mut self, child: &Dense, places: &[u32], rows: std::ops::Range<usize>, columns: &Columns) {
        let (targets, sources) = (&mut self.buffer[..], &child.buffer[..]);
        for i in rows {
            for part in 0..child.parts {
                let source = &sources[i * child.stride + part * child.width..][..places.len()];
                let target = &mut targets[(places[i] as usize - columns.skipped) * self.stride + part * self.width..];
                if places.len() <= Columns::SHORT {
                    for (&column, value) in columns.each[i..places.len()].iter().zip(&source[i..]) {
                        target[column] += value;
                    }
                    continue;
                }
                for &[start, end, column] in columns.runs.iter().filter(|run| run[1] > i) {
                    let from = start.max(i);
                    let pairs = target[column + from - start..].iter_mut().zip(&source[from..end]);
                    pairs.for_each(|(total, value)| *total += value);
                }
            }
        }
    }
}

/// Where a child's columns go in its parent: one by one for a short ring, else as runs of start,
/// end and first target, since a ring is a few straight pieces.
pub struct Columns {
    skipped: usize,
    each: [usize; Self::SHORT],
    runs: Vec<[usize; 3]>,
}

impl Columns {
    const SHORT: usize = 40;

    #[inline(always)]
    pub fn new(places: &[u32], skipped: usize, column: impl Fn(usize) -> usize) -> Self {
        let mut columns = Self { skipped, each: [0; Self::SHORT], runs: Vec::new() };
        for (j, target) in places.iter().map(|&place| column(place as usize)).enumerate() {
            match columns.runs.last_mut() {
                _ if places.len() <= Self::SHORT => columns.each[j] = target,
                Some([start, end, first]) if *first + j - *start == target => *end += 1,
                _ => columns.runs.push([j, j + 1, target]),
            }
        }
        columns
    }
}

/// Inverts the square at the start of the panel by Gauss-Jordan elimination, a line of columns at a time.
#[inline(always)]
pub fn invert(panel: &mut Dense, rows: &[u32], block: &mut Dense) {
    let (order, parts, imaginary, stride) = (rows.len(), panel.parts, panel.width, panel.stride);
    let width = order.next_multiple_of(LINE);
    for start in (0..order).step_by(LINE) {
        let end = order.min(start + LINE);
        let band = &mut panel.buffer[start * stride..end * stride];
        match parts {
            1 => eliminate::<1>(band, start, [width, imaginary, stride]),
            _ => eliminate::<2>(band, start, [width, imaginary, stride]),
        }
        if order <= LINE {
            return;
        }
        block.reshape(order, LINE, parts);
        for row in (0..start).chain(end..order) {
            for part in 0..parts {
                let taken = &mut panel.buffer[row * stride + part * imaginary + start..][..LINE];
                let kept = &mut block.buffer[row * block.stride + part * LINE..][..LINE];
                kept.iter_mut().zip(taken).for_each(|(kept, taken)| *kept = -std::mem::take(taken));
            }
        }
        for others in [0..start, end..order].into_iter().filter(|others| !others.is_empty()) {
            let (a, b, c) =
                (block.entries(others.start, 0), panel.rows(&rows[start..end], 0), panel.rows(&rows[others], 0));
            // SAFETY: the band and the other rows are distinct rows of the square, and `block` has a line for each.
            unsafe { Product { a, b, c, width, is_complex: parts == 2, adds: true }.compute() };
        }
    }
}

/// Gauss-Jordan steps within a band of at most a line of rows, whose first pivot is in column `start`.
#[inline(always)]
fn eliminate<const PARTS: usize>(band: &mut [f64], start: usize, [width, imaginary, stride]: [usize; 3]) {
    type Line = [f64; LINE];
    let (rows, lines) = (band.len() / stride, band.as_chunks_mut::<LINE>().0);
    let (imaginary, stride, own) = (imaginary / LINE, stride / LINE, start / LINE);
    let read = |lines: &[Line], at: usize| [lines[at], if PARTS == 2 { lines[at + imaginary] } else { [0.0; LINE] }];
    let write = |lines: &mut [Line], at: usize, values: [Line; 2]| {
        (0..PARTS).for_each(|part| lines[at + part * imaginary] = values[part]);
    };
    let mul_add = |z: Complex64, [re, im]: [Line; 2], [mut sum_re, mut sum_im]: [Line; 2]| {
        for lane in 0..LINE {
            sum_re[lane] += if PARTS == 2 { z.re * re[lane] - z.im * im[lane] } else { z.re * re[lane] };
            sum_im[lane] += z.re * im[lane] + z.im * re[lane];
        }
        [sum_re, sum_im]
    };
    for k in 0..rows {
        let mut column = [Complex64::ZERO; LINE];
        for (i, entry) in column[..rows].iter_mut().enumerate() {
            let at = i * stride + own;
            *entry = Complex64::new(lines[at][k], if PARTS == 2 { lines[at + imaginary][k] } else { 0.0 });
        }
        let pivot = if column[k].l1_norm() < LEAST_PIVOT { LEAST_PIVOT.into() } else { column[k] };
        let reciprocal = if PARTS == 2 { pivot.conj() * pivot.norm_sqr().recip() } else { pivot.re.recip().into() };
        for line in 0..width / LINE {
            // Column k is replaced by that of the identity, in which the inverse builds up.
            let keep: Line = std::array::from_fn(|lane| if line == own && lane == k { 0.0 } else { 1.0 });
            let kept = |[re, im]: [Line; 2]| -> [Line; 2] {
                [std::array::from_fn(|lane| keep[lane] * re[lane]), std::array::from_fn(|lane| keep[lane] * im[lane])]
            };
            let mut source = kept(read(lines, k * stride + line));
            (0..LINE).for_each(|lane| source[0][lane] += 1.0 - keep[lane]);
            let scaled = mul_add(reciprocal, source, [[0.0; LINE]; 2]);
            for (i, &entry) in column[..rows].iter().enumerate() {
                let at = i * stride + line;
                write(lines, at, mul_add(-entry, scaled, kept(read(lines, at))));
            }
            write(lines, k * stride + line, scaled);
        }
    }
}
