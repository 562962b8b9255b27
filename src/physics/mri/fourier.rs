//! The Fourier transform of a coil's image, zero-padded, on those lines of k-space that are wanted.
//!
//! A strip of sixteen columns is multiplied by the coil's map and transformed along y and z while
//! it is in cache. The wanted lines are then turned, in *groups* of sixteen, so that the transform
//! along x has one line in each lane. Lines that nobody wants cost nothing there.

use std::ops::Range;

use super::fft::Fft;
use super::wide::{WIDTH, Wide, lanes, transpose};
use crate::simd::{Level, Simd, dispatch};

struct Axis {
    fft: Fft,
    len: usize,
    /// Where each voxel goes: the middle one to 0, and those before it to the far end.
    places: Vec<usize>,
    /// The places that no voxel has.
    padding: Range<usize>,
}

pub struct Fourier {
    /// z, y and x.
    axes: [Axis; 3],
    /// Each wanted line's place in a transformed strip.
    lines: Vec<usize>,
    /// The places along y that hold any of them.
    wanted_rows: Vec<usize>,
}

/// The memory of one transform at a time.
#[derive(Default)]
pub struct Scratch {
    strip: Vec<Wide>,
    groups: Vec<Wide>,
}

impl Fourier {
    /// `lines` are (z, y) frequencies, each from 0 up to the padded length.
    pub fn new(shape: [usize; 3], padded: [usize; 3], lines: impl Iterator<Item = [usize; 2]>) -> Self {
        let axes = [0, 1, 2].map(|axis| {
            let (voxels, len) = (shape[axis], padded[axis]);
            let places = (0..voxels).map(|voxel| (voxel + len - voxels / 2) % len).collect();
            Axis { fft: Fft::new(len), len, places, padding: voxels.div_ceil(2)..len - voxels / 2 }
        });
        let mut fourier = Self { axes, lines: Vec::new(), wanted_rows: Vec::new() };
        let ([z, y, _], pitch) = (&fourier.axes, fourier.pitch());
        fourier.lines = lines.map(|[kz, ky]| z.fft.place(kz) * pitch + y.fft.place(ky)).collect();
        fourier.wanted_rows = fourier.lines.iter().map(|line| line % pitch).collect();
        fourier.wanted_rows.sort_unstable();
        fourier.wanted_rows.dedup();
        fourier
    }

    /// The transform on every line, in the order of their frequencies.
    pub fn whole(shape: [usize; 3], padded: [usize; 3]) -> Self {
        Self::new(shape, padded, (0..padded[0] * padded[1]).map(|line| [line / padded[1], line % padded[1]]))
    }

    /// Entries between the planes of a strip. It is odd, so that a column spreads over the cache.
    fn pitch(&self) -> usize {
        self.axes[1].len | 1
    }

    /// Where a frequency along x lies in a group.
    pub fn place(&self, frequency: usize) -> usize {
        self.axes[2].fft.place(frequency)
    }

    pub fn scratch_bytes(&self) -> usize {
        self.scratch_lens().iter().sum::<usize>() * size_of::<Wide>()
    }

    fn scratch_lens(&self) -> [usize; 2] {
        [self.axes[0].len * self.pitch(), self.lines.len().div_ceil(WIDTH) * self.axes[2].len]
    }

    fn groups<'a>(&self, scratch: &'a mut Scratch) -> impl Iterator<Item = (usize, &'a mut [Wide])> + use<'a> {
        let [strip, groups] = self.scratch_lens();
        scratch.strip.resize(strip, Wide::default());
        scratch.groups.resize(groups, Wide::default());
        scratch.groups.chunks_mut(self.axes[2].len).enumerate()
    }

    /// Transforms `map` times `image`, both in strips, and shows each group to `visit`, by its number.
    pub fn forward(
        &self,
        image: &[Wide],
        map: Option<&[Wide]>,
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, &[Wide]),
    ) {
        self.open(image, map, scratch);
        for (index, group) in self.groups(scratch) {
            self.along_x(group);
            visit(index, group);
        }
    }

    /// Adds to `image` the adjoint of [`Fourier::forward`], of the groups that `fill` writes.
    pub fn adjoint(
        &self,
        image: &mut [Wide],
        map: Option<&[Wide]>,
        scratch: &mut Scratch,
        mut fill: impl FnMut(usize, &mut [Wide]),
    ) {
        for (index, group) in self.groups(scratch) {
            fill(index, group);
            self.axes[2].fft.apply::<true>(group, 1);
        }
        dispatch!(Level::current(), |simd| close(simd, self, image, map, scratch));
    }

    /// The forward transform, `filter` on each group, and the adjoint, which is added to `out`.
    pub fn filter(
        &self,
        image: &[Wide],
        map: Option<&[Wide]>,
        scratch: &mut Scratch,
        filter: impl Fn(usize, &mut [Wide]),
        out: &mut [Wide],
    ) {
        self.open(image, map, scratch);
        self.adjoint(out, map, scratch, |index, group| {
            self.along_x(group);
            filter(index, group);
        });
    }

    fn open(&self, image: &[Wide], map: Option<&[Wide]>, scratch: &mut Scratch) {
        drop(self.groups(scratch));
        dispatch!(Level::current(), |simd| open(simd, self, image, map, scratch));
    }

    fn along_x(&self, group: &mut [Wide]) {
        group[self.axes[2].padding.clone()].fill(Wide::default());
        self.axes[2].fft.apply::<false>(group, 1);
    }
}

/// From an image to groups that are transformed along y and z.
#[inline(always)]
fn open<S: Simd>(simd: S, fourier: &Fourier, image: &[Wide], map: Option<&[Wide]>, scratch: &mut Scratch) {
    let (Fourier { axes: [z, y, x], lines, wanted_rows }, pitch) = (fourier, fourier.pitch());
    let (Scratch { strip, groups }, mut voxel) = (scratch, 0);
    for columns in x.places.chunks(WIDTH) {
        strip[z.padding.start * pitch..z.padding.end * pitch].fill(Wide::default());
        for &plane in &z.places {
            let plane = &mut strip[plane * pitch..];
            plane[y.padding.clone()].fill(Wide::default());
            for &row in &y.places {
                for lane in lanes::<S>() {
                    let mut value = image[voxel].load(simd, lane);
                    if let Some(map) = map {
                        value = value * map[voxel].load(simd, lane);
                    }
                    plane[row].store(simd, lane, value);
                }
                voxel += 1;
            }
            y.fft.apply::<false>(plane, 1);
        }
        for &row in wanted_rows {
            z.fft.apply::<false>(&mut strip[row..], pitch);
        }
        for (lines, group) in lines.chunks(WIDTH).zip(groups.chunks_mut(x.len)) {
            transpose(simd, strip, lines, group, columns);
        }
    }
}

/// The adjoint of [`open`].
#[inline(always)]
fn close<S: Simd>(simd: S, fourier: &Fourier, image: &mut [Wide], map: Option<&[Wide]>, scratch: &mut Scratch) {
    let (Fourier { axes: [z, y, x], lines, wanted_rows }, pitch) = (fourier, fourier.pitch());
    let (Scratch { strip, groups }, mut voxel) = (scratch, 0);
    for columns in x.places.chunks(WIDTH) {
        if lines.len() < z.len * y.len {
            strip.fill(Wide::default());
        }
        for (lines, group) in lines.chunks(WIDTH).zip(groups.chunks(x.len)) {
            transpose(simd, group, columns, strip, lines);
        }
        for &row in wanted_rows {
            z.fft.apply::<true>(&mut strip[row..], pitch);
        }
        for &plane in &z.places {
            let plane = &mut strip[plane * pitch..];
            y.fft.apply::<true>(plane, 1);
            for &row in &y.places {
                for lane in lanes::<S>() {
                    let (sum, value) = (image[voxel].load(simd, lane), plane[row].load(simd, lane));
                    let sum = match map {
                        Some(map) => sum.plus_conjugate_product(map[voxel].load(simd, lane), value),
                        None => sum + value,
                    };
                    image[voxel].store(simd, lane, sum);
                }
                voxel += 1;
            }
        }
    }
}
