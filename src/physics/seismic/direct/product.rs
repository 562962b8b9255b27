//! The one dense kernel, C = A B or C += A B, for the factorisation and for both sweeps.
//!
//! Rows of B and C are picked by index, so that a sweep needs no gather or scatter, and have their
//! real and imaginary parts apart, so that a complex product needs no shuffle.

use crate::simd::{Doubles, Floats, Kernel, Level, Simd, prefetch};

/// How far ahead a sweep fetches the factor, in numbers, and the wavefield, in rows.
const FACTOR_LEAD: usize = 512;
const ROW_LEAD: usize = 24;

/// A number that has vectors.
pub trait Element: Copy + Default {
    type Vector<S: Simd>: Copy;

    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    fn mul_add<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
    fn neg_mul_add<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
    /// # Safety
    /// One vector at `source` must be readable.
    unsafe fn read<S: Simd>(simd: S, source: *const Self) -> Self::Vector<S>;
    /// # Safety
    /// One vector at `target` must be writable.
    unsafe fn write<S: Simd>(simd: S, target: *mut Self, values: Self::Vector<S>);
}

macro_rules! element {
    ($number:ty, $vector:ident, $splat:ident, $read:ident, $write:ident) => {
        impl Element for $number {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }

            #[inline(always)]
            fn mul_add<S: Simd>(a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                $vector::mul_add(a, b, c)
            }

            #[inline(always)]
            fn neg_mul_add<S: Simd>(a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                $vector::neg_mul_add(a, b, c)
            }

            #[inline(always)]
            unsafe fn read<S: Simd>(simd: S, source: *const Self) -> S::$vector {
                // SAFETY: the caller vouches for the pointer.
                unsafe { simd.$read(source) }
            }

            #[inline(always)]
            unsafe fn write<S: Simd>(simd: S, target: *mut Self, values: S::$vector) {
                // SAFETY: the caller vouches for the pointer.
                unsafe { simd.$write(target, values) }
            }
        }
    };
}

element!(f32, Floats, splat, read, write);
element!(f64, Doubles, splat_double, read_doubles, write_doubles);

/// A matrix whose entry (i, k) is at `first + i down + k across`.
#[derive(Clone, Copy)]
pub struct Entries<T> {
    pub first: *const T,
    pub down: usize,
    pub across: usize,
    /// From a real part to its imaginary part.
    pub imaginary: usize,
}

/// A matrix whose row i starts at `first + index[i] stride`.
#[derive(Clone, Copy)]
pub struct Rows<'a, T> {
    pub first: *mut T,
    pub index: &'a [u32],
    pub stride: usize,
    /// From a real part to its imaginary part.
    pub imaginary: usize,
}

#[derive(Clone, Copy)]
pub struct Product<'a, T> {
    pub a: Entries<T>,
    pub b: Rows<'a, T>,
    pub c: Rows<'a, T>,
    /// Columns of B and C: a whole number of cache lines.
    pub width: usize,
    /// Otherwise no imaginary part is touched.
    pub is_complex: bool,
    pub adds: bool,
}

impl<T: Element> Product<'_, T> {
    /// # Safety
    /// Every entry of A and B must be readable, and every entry of C writable and in neither of them.
    #[inline(never)]
    pub unsafe fn compute(&self) {
        Level::current().run(Vouched(self));
    }

    /// A strip of `VECTORS` vectors from this column on, in tiles that fill the registers.
    #[inline(always)]
    fn strip<S: Simd, const VECTORS: usize, const PARTS: usize>(&self, simd: S, column: usize) {
        let mut row = 0;
        loop {
            row += match (self.c.index.len() - row, S::LANES == 16) {
                (0, _) => return,
                (6 | 9.., true) => self.tile::<S, 6, VECTORS, PARTS>(simd, row, column),
                (4 | 7 | 8, true) => self.tile::<S, 4, VECTORS, PARTS>(simd, row, column),
                (3 | 5, true) => self.tile::<S, 3, VECTORS, PARTS>(simd, row, column),
                (1, _) => self.tile::<S, 1, VECTORS, PARTS>(simd, row, column),
                _ => self.tile::<S, 2, VECTORS, PARTS>(simd, row, column),
            };
        }
    }

    /// Returns the rows that it did.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "plain counted loops are what unrolls into registers")]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize, const PARTS: usize>(
        &self,
        simd: S,
        row: usize,
        column: usize,
    ) -> usize {
        let (Self { a, b, c, adds, .. }, lanes) = (*self, lanes::<S, T>());
        let (zero, targets) = (T::default().splat(simd), &c.index[row..][..ROWS]);
        let mut sums = [[[zero; 2]; VECTORS]; ROWS];
        // SAFETY: the tile lies inside the matrices, for which the caller of `compute` vouches.
        unsafe {
            let place = |rows: Rows<'_, T>, index: u32, vector: usize, part: usize| {
                rows.first.add(index as usize * rows.stride + column + vector * lanes + part * rows.imaginary)
            };
            if adds {
                for i in 0..ROWS {
                    for v in 0..VECTORS {
                        for part in 0..PARTS {
                            sums[i][v][part] = T::read(simd, place(c, targets[i], v, part));
                        }
                    }
                }
            }
            let mut entries = a.first.add(row * a.down);
            // Only the sweeps, which are in single precision, stream from main memory. They go on to
            // the rows after these, or for a transpose to the next columns.
            let streams = size_of::<T>() == size_of::<f32>();
            let (lead, pace) =
                if a.across < a.down { (ROWS * a.down + FACTOR_LEAD, ROWS * a.across) } else { (32, a.across) };
            let mut ahead = entries.wrapping_add(lead);
            for &source in b.index {
                if streams {
                    prefetch(ahead);
                    ahead = ahead.wrapping_add(pace);
                }
                let mut values = [[zero; 2]; VECTORS];
                for v in 0..VECTORS {
                    for part in 0..PARTS {
                        values[v][part] = T::read(simd, place(b, source, v, part));
                    }
                }
                for i in 0..ROWS {
                    let real = entries.add(i * a.down).read().splat(simd);
                    for v in 0..VECTORS {
                        for part in 0..PARTS {
                            sums[i][v][part] = T::mul_add::<S>(real, values[v][part], sums[i][v][part]);
                        }
                    }
                    if PARTS == 2 {
                        let imaginary = entries.add(a.imaginary).add(i * a.down).read().splat(simd);
                        for v in 0..VECTORS {
                            sums[i][v][0] = T::neg_mul_add::<S>(imaginary, values[v][1], sums[i][v][0]);
                            sums[i][v][1] = T::mul_add::<S>(imaginary, values[v][0], sums[i][v][1]);
                        }
                    }
                }
                entries = entries.wrapping_add(a.across);
            }
            for i in 0..ROWS {
                for v in 0..VECTORS {
                    for part in 0..PARTS {
                        T::write(simd, place(c, targets[i], v, part), sums[i][v][part]);
                        if streams {
                            prefetch(place(c, targets[i], v, part).wrapping_add(ROW_LEAD * c.stride));
                        }
                    }
                }
            }
        }
        ROWS
    }
}

const fn lanes<S: Simd, T>() -> usize {
    S::LANES * size_of::<f32>() / size_of::<T>()
}

/// A product whose pointers the caller of [`Product::compute`] has vouched for.
struct Vouched<'a, T>(&'a Product<'a, T>);

impl<T: Element> Kernel for Vouched<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (product, lanes, mut column) = (self.0, lanes::<S, T>(), 0);
        macro_rules! strip {
            ($vectors:literal, $parts:literal) => {{
                product.strip::<S, $vectors, $parts>(simd, column);
                column += $vectors * lanes;
            }};
        }
        loop {
            match ((product.width - column) / lanes, product.is_complex) {
                (0, _) => return,
                (1, true) => strip!(1, 2),
                (_, true) => strip!(2, 2),
                (1, false) => strip!(1, 1),
                (2 | 3, false) => strip!(2, 1),
                (_, false) => strip!(4, 1),
            }
        }
    }
}
