//! Checking the residual of every solve, and refining it.
//!
//! A box of the dissection that is near one of its own resonances has a huge G and W, and single
//! precision then loses digits. The loss shows as a residual on the pivots and rings of that front
//! and its parent. So only those rows are checked, which costs little, and their residual is a
//! sparse source for the correction.

use num_complex::Complex32;

use super::{BATCH, Factor, NONE, POINTS, Stencil, Tree, Wavefield};
use crate::real::narrow;
use crate::simd::{MAX_LANES, prefetch_all, update, vectorised};
use crate::{Error, Result};

/// The largest residual that is let through, as a fraction of its right-hand side.
const TOLERANCE: f32 = 3e-4;
const MOST_CORRECTIONS: usize = 6;
/// The wavefield is fetched this many equations ahead, at the middle and the corners of the stencil.
const LEAD: usize = 12;

/// Rows of the matrix, each as its nine rows and entries. The fifth is the row itself.
#[derive(Default)]
pub(super) struct Watched(Vec<[(u32, Complex32); 9]>);

impl Watched {
    pub fn new(tree: &Tree, stencil: &Stencil, fronts: &[usize]) -> Self {
        let mut is_watched = vec![false; tree.nodes()];
        for front in fronts.iter().map(|&index| &tree.fronts[index]) {
            is_watched[front.rows.clone()].fill(true);
            tree.ring(front).iter().for_each(|&row| is_watched[row as usize] = true);
        }
        let equation = |row: usize| {
            let node = tree.node_of[row] as usize;
            std::array::from_fn(|point| match tree.row_beside(node, POINTS[point]) {
                NONE => (row as u32, Complex32::ZERO),
                other => (other, narrow(stencil.entry(node, point))),
            })
        };
        Self((0..tree.nodes()).filter(|&row| is_watched[row]).map(equation).collect())
    }

    /// The watched equations' rows of the wavefield.
    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flatten().map(|&(row, _)| row)
    }
}

/// Subtracts an equation's left side from `row`.
#[inline(always)]
fn subtract(equation: &[(u32, Complex32); 9], field: &Wavefield, row: &mut [f32]) {
    let (row, half) = (row.as_chunks_mut::<MAX_LANES>().0, field.width() / MAX_LANES);
    for chunk in 0..half {
        let (mut re, mut im) = (row[chunk], row[half + chunk]);
        for &(other, entry) in equation {
            let values = field.row(other).as_chunks::<MAX_LANES>().0;
            let (u_re, u_im) = (values[chunk], values[half + chunk]);
            for lane in 0..MAX_LANES {
                re[lane] -= entry.re * u_re[lane] - entry.im * u_im[lane];
                im[lane] -= entry.re * u_im[lane] + entry.im * u_re[lane];
            }
        }
        (row[chunk], row[half + chunk]) = (re, im);
    }
}

/// Adds each lane's squared modulus to `sums`, in double precision since data come in any unit.
#[inline(always)]
fn add_energy(row: &[f32], sums: &mut [f64; BATCH]) {
    for part in row.chunks_exact(row.len() / 2) {
        for (sums, values) in sums.as_chunks_mut::<MAX_LANES>().0.iter_mut().zip(part.as_chunks::<MAX_LANES>().0) {
            (0..MAX_LANES).for_each(|lane| sums[lane] += f64::from(values[lane]).powi(2));
        }
    }
}

impl Factor {
    /// Solves in place, and returns how many corrections that took. With `wanted`, the solution is
    /// valid only in those rows. `spare` is scratch, and takes memory only if there is a correction.
    /// If it fails, a factor with another of [`super::DETUNINGS`] will most likely do.
    pub fn solve(
        &self,
        tree: &Tree,
        field: &mut Wavefield,
        spare: &mut Wavefield,
        wanted: Option<&[u32]>,
    ) -> Result<usize> {
        let wanted = wanted.map(|rows| tree.paths_to(rows.iter().copied().chain(self.watched.rows())));
        let (equations, len) = (&self.watched.0, 2 * field.width());
        // The right-hand sides of the watched equations that have any, and the energy of each lane.
        let (mut sources, mut allowed) = (Vec::new(), [0.0; BATCH]);
        let has_source = |field: &Wavefield, row: u32| field.active[tree.front_of[row as usize] as usize];
        for equation in equations.iter().filter(|equation| has_source(field, equation[4].0)) {
            sources.extend_from_slice(field.row(equation[4].0));
        }
        vectorised(
            #[inline(always)]
            || {
                for (front, _) in
                    tree.fronts.iter().zip(&field.active).filter(|(_, active)| **active && !equations.is_empty())
                {
                    for row in front.rows.clone() {
                        add_energy(field.row(row as u32), &mut allowed);
                    }
                }
            },
        );
        self.sweep(tree, field, wanted.as_deref());
        for corrections in 0..=MOST_CORRECTIONS {
            let residuals = |mut each: Option<&mut Wavefield>| {
                vectorised(
                    #[inline(always)]
                    || {
                        let (mut energy, mut sources) = ([0.0; BATCH], sources.chunks(len));
                        for (index, equation) in equations.iter().enumerate() {
                            for &(row, _) in equations.get(index + LEAD).into_iter().flatten().step_by(2) {
                                prefetch_all(field.row(row).as_ptr(), len);
                            }
                            let residual = &mut [0.0; 2 * BATCH][..len];
                            if has_source(field, equation[4].0) {
                                residual.copy_from_slice(sources.next().unwrap_or_default());
                            }
                            subtract(equation, field, residual);
                            add_energy(residual, &mut energy);
                            if let Some(correction) = &mut each {
                                correction.source_row(tree, equation[4].0).copy_from_slice(residual);
                            }
                        }
                        energy
                    },
                )
            };
            // A residual that is not a number passes, so that the objective reports it.
            if !residuals(None)
                .iter()
                .zip(allowed)
                .any(|(&energy, source)| energy > f64::from(TOLERANCE).powi(2) * source)
            {
                return Ok(corrections);
            }
            spare.clear(tree, field.width());
            residuals(Some(spare));
            self.sweep(tree, spare, wanted.as_deref());
            for (index, front) in tree.fronts.iter().enumerate() {
                if wanted.as_ref().is_none_or(|wanted| wanted[index]) {
                    let rows = front.rows.start * len..front.rows.end * len;
                    vectorised(
                        #[inline(always)]
                        || {
                            update(&mut field.values_mut()[rows.clone()], [&spare.values()[rows]], |value, [change]| {
                                value + change
                            })
                        },
                    );
                }
            }
        }
        Err(Error::run(
            "the wave equation is singular to single precision for this model; bound the velocities, or give problem.quality_factor",
        ))
    }
}
