//! From an image to one coil's samples: n^-1/2 times the sum over voxels of x(r) exp(-2 pi i k r / n),
//! with r and k counted from the middle entry, n / 2 rounded down, of each axis.

use num_complex::Complex32;

use super::fourier::{self, Fourier};
use super::gridding::{Gridding, Window, oversampled};
use super::wide::{WIDTH, Wide};
use crate::simd::vectorised;

/// Where in k-space the samples are.
#[derive(Clone, PartialEq)]
pub enum Sites {
    /// Rising indices into the centred, row-major grid.
    Grid(Vec<u32>),
    /// (z, y, x) in cycles across the image.
    Free(Vec<[f32; 3]>),
}

/// The (z, y, x) of a row-major index.
pub fn unravel(index: usize, shape: [usize; 3]) -> [usize; 3] {
    [index / (shape[1] * shape[2]), index / shape[2] % shape[1], index % shape[2]]
}

/// The indices of a centred box in a grid.
pub(super) fn centred(size: [usize; 3], shape: [usize; 3]) -> impl Iterator<Item = u32> {
    (0..size.iter().product()).map(move |entry| {
        let inner = unravel(entry, size);
        (0..3).fold(0, |index, axis| index * shape[axis] + shape[axis] / 2 - size[axis] / 2 + inner[axis]) as u32
    })
}

impl Sites {
    pub fn everywhere(shape: [usize; 3]) -> Self {
        Self::Grid((0..shape.iter().product::<usize>() as u32).collect())
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Grid(indices) => indices.len(),
            Self::Free(points) => points.len(),
        }
    }

    /// A sample's frequency, in cycles across the image.
    pub fn frequency(&self, sample: usize, shape: [usize; 3]) -> [f32; 3] {
        match self {
            Self::Grid(indices) => {
                let index = unravel(indices[sample] as usize, shape);
                [0, 1, 2].map(|axis| index[axis] as f32 - (shape[axis] / 2) as f32)
            }
            Self::Free(points) => points[sample],
        }
    }
}

enum Sampler {
    /// Each group's first sample, and each sample's place in its group times 16, plus its lane.
    Picks { starts: Vec<usize>, spots: Vec<u32> },
    /// With the place in a group of each frequency along x.
    Windows(Gridding, Vec<usize>),
}

/// The memory of one coil's transform.
#[derive(Default)]
pub struct Scratch {
    pub(super) fourier: fourier::Scratch,
    grid: Vec<Complex32>,
}

/// A factor on each voxel, as a product of one for each axis. It is applied as an image is cut into
/// strips, once for all the coils.
pub struct Gain([Vec<f32>; 3]);

impl Gain {
    pub fn new(shape: [usize; 3], factor: impl Fn(usize, usize) -> f64) -> Self {
        Self([0, 1, 2].map(|axis| (0..shape[axis]).map(|voxel| factor(axis, voxel) as f32).collect()))
    }

    pub fn strips_len(&self) -> usize {
        self.0[0].len() * self.0[1].len() * self.0[2].len().div_ceil(WIDTH)
    }

    /// Calls `visit(entry of the strips, first voxel, the row's factor, the columns' factors)`.
    #[inline(always)]
    fn each(&self, mut visit: impl FnMut(usize, usize, f32, &[f32])) {
        let [z, y, x] = &self.0;
        let (whole, rest) = x.as_chunks::<WIDTH>();
        for row in 0..z.len() * y.len() {
            let (factor, rows) = (z[row / y.len()] * y[row % y.len()], z.len() * y.len());
            for (strip, factors) in whole.iter().enumerate() {
                visit(strip * rows + row, row * x.len() + strip * WIDTH, factor, factors);
            }
            if !rest.is_empty() {
                visit(whole.len() * rows + row, (row + 1) * x.len() - rest.len(), factor, rest);
            }
        }
    }

    /// Writes the scaled image, given as its real and imaginary planes, in strips.
    pub fn pack(&self, planes: [&[f32]; 2], strips: &mut Vec<Wide>) {
        strips.resize(self.strips_len(), Wide::default());
        vectorised(
            #[inline(always)]
            || {
                self.each(
                    #[inline(always)]
                    |entry, voxel, factor, factors| {
                        let mut wide = Wide::default();
                        for (part, plane) in wide.0.iter_mut().zip(planes) {
                            for ((out, value), own) in
                                part.iter_mut().zip(&plane[voxel..][..factors.len()]).zip(factors)
                            {
                                *out = factor * own * value;
                            }
                        }
                        strips[entry] = wide;
                    },
                );
            },
        );
    }

    /// Adds the adjoint of [`Gain::pack`] to the planes.
    pub fn unpack(&self, strips: &[Wide], planes: [&mut [f32]; 2]) {
        for (part, plane) in planes.into_iter().enumerate() {
            vectorised(
                #[inline(always)]
                || {
                    self.each(
                        #[inline(always)]
                        |entry, voxel, factor, factors| {
                            let (mut values, plane) = (strips[entry].0[part], &mut plane[voxel..][..factors.len()]);
                            for ((value, old), own) in values.iter_mut().zip(&*plane).zip(factors) {
                                *value = old + factor * own * *value;
                            }
                            plane.copy_from_slice(&values[..factors.len()]);
                        },
                    );
                },
            );
        }
    }
}

pub struct Encoding {
    /// (z, y, x), with one plane for a slice.
    pub shape: [usize; 3],
    pub sites: Sites,
    pub(super) gain: Gain,
    fourier: Fourier,
    sampler: Sampler,
}

impl Encoding {
    /// `window` interpolates to samples off the grid.
    pub fn new(shape: [usize; 3], sites: Sites, window: Window) -> Self {
        let unitary = |axis: usize| (shape[axis] as f64).sqrt().recip();
        let (gain, fourier, sampler) = match &sites {
            Sites::Grid(indices) => {
                let (fourier, sampler) = picks(shape, indices);
                (Gain::new(shape, |axis, _| unitary(axis)), fourier, sampler)
            }
            Sites::Free(points) => {
                let padded = oversampled(shape);
                let undo_window = |axis: usize, voxel: usize| {
                    unitary(axis) / window.spectrum((voxel as f64 - (shape[axis] / 2) as f64) / padded[axis] as f64)
                };
                let fourier = Fourier::whole(shape, padded);
                let places = (0..padded[2]).map(|frequency| fourier.place(frequency)).collect();
                (Gain::new(shape, undo_window), fourier, Sampler::Windows(Gridding::new(shape, points, window), places))
            }
        };
        Self { shape, sites, gain, fourier, sampler }
    }

    pub fn voxels(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn scratch_bytes(&self) -> usize {
        let grid = if let Sampler::Windows(gridding, _) = &self.sampler { gridding.grid_len() } else { 0 };
        self.fourier.scratch_bytes() + grid * size_of::<Complex32>()
    }

    /// The density compensation of samples off the grid.
    pub fn areas(&self) -> Option<Vec<f32>> {
        if let Sampler::Windows(gridding, _) = &self.sampler { Some(gridding.areas(self.shape)) } else { None }
    }

    /// The samples of `map` times an image that [`Gain::pack`] made.
    pub(super) fn forward(
        &self,
        image: &[Wide],
        map: Option<&[Wide]>,
        scratch: &mut Scratch,
        samples: &mut [Complex32],
    ) {
        let Scratch { fourier, grid } = scratch;
        match &self.sampler {
            Sampler::Picks { starts, spots } => self.fourier.forward(image, map, fourier, |index, group| {
                for (sample, &spot) in samples[starts[index]..starts[index + 1]].iter_mut().zip(&spots[starts[index]..])
                {
                    *sample = group[spot as usize / WIDTH].get(spot as usize % WIDTH);
                }
            }),
            Sampler::Windows(gridding, places) => {
                grid.resize(gridding.grid_len(), Complex32::ZERO);
                self.fourier.forward(image, map, fourier, |index, group| gridding.put(index, group, places, grid));
                gridding.interpolate(grid, samples);
            }
        }
    }

    /// Adds the adjoint of [`Encoding::forward`] to `image`.
    pub(super) fn adjoint(
        &self,
        samples: &[Complex32],
        map: Option<&[Wide]>,
        scratch: &mut Scratch,
        image: &mut [Wide],
    ) {
        let Scratch { fourier, grid } = scratch;
        match &self.sampler {
            Sampler::Picks { starts, spots } => self.fourier.adjoint(image, map, fourier, |index, group| {
                group.fill(Wide::default());
                for (&sample, &spot) in samples[starts[index]..starts[index + 1]].iter().zip(&spots[starts[index]..]) {
                    group[spot as usize / WIDTH].set(spot as usize % WIDTH, sample);
                }
            }),
            Sampler::Windows(gridding, places) => {
                grid.resize(gridding.grid_len(), Complex32::ZERO);
                gridding.spread(samples, grid);
                self.fourier.adjoint(image, map, fourier, |index, group| gridding.take(index, group, places, grid));
            }
        }
    }

    /// The samples of one row-major image.
    pub fn sample(&self, image: &[Complex32], scratch: &mut Scratch) -> Vec<Complex32> {
        let (real, imaginary): (Vec<_>, Vec<_>) = image.iter().map(|value| (value.re, value.im)).unzip();
        let (mut strips, mut samples) = (Vec::new(), vec![Complex32::ZERO; self.sites.count()]);
        self.gain.pack([&real, &imaginary], &mut strips);
        self.forward(&strips, None, scratch, &mut samples);
        samples
    }

    /// The adjoint of [`Encoding::sample`].
    pub fn image(&self, samples: &[Complex32], scratch: &mut Scratch) -> Vec<Complex32> {
        let mut strips = vec![Wide::default(); self.gain.strips_len()];
        self.adjoint(samples, None, scratch, &mut strips);
        let (mut real, mut imaginary) = (vec![0.0; self.voxels()], vec![0.0; self.voxels()]);
        self.gain.unpack(&strips, [&mut real, &mut imaginary]);
        real.into_iter().zip(imaginary).map(|(re, im)| Complex32::new(re, im)).collect()
    }

    /// Adds to `squares` the squared modulus of one coil's zero-filled image.
    pub fn add_squares(&self, samples: &[Complex32], scratch: &mut Scratch, squares: &mut [f64]) {
        for (square, value) in squares.iter_mut().zip(self.image(samples, scratch)) {
            *square += f64::from(value.re).powi(2) + f64::from(value.im).powi(2);
        }
    }
}

/// The transform on the lines that hold these grid points, and how to pick the points from it.
fn picks(shape: [usize; 3], indices: &[u32]) -> (Fourier, Sampler) {
    let frequency = |axis: usize, index: usize| (index + shape[axis].div_ceil(2)) % shape[axis];
    let width = shape[2] as u32;
    let lines: Vec<_> = indices.chunk_by(|a, b| a / width == b / width).collect();
    let frequencies =
        lines.iter().map(|line| unravel(line[0] as usize, shape)).map(|[z, y, _]| [frequency(0, z), frequency(1, y)]);
    let fourier = Fourier::new(shape, shape, frequencies);
    let places: Vec<_> = (0..shape[2]).map(|x| fourier.place(frequency(2, x))).collect();
    let (mut starts, mut spots) = (vec![0], Vec::with_capacity(indices.len()));
    for group in lines.chunks(WIDTH) {
        for (lane, line) in group.iter().enumerate() {
            spots.extend(line.iter().map(|index| (places[(index % width) as usize] * WIDTH + lane) as u32));
        }
        starts.push(spots.len());
    }
    (fourier, Sampler::Picks { starts, spots })
}
