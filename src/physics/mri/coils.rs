//! Mixing the coils: noise whitening and compression. Also the built-in maps.

use std::f32::consts::TAU;

use faer::{Mat, Side};
use num_complex::{Complex32, Complex64};

use super::encoding::unravel;
use crate::real::{narrow, widen};
use crate::simd::vectorised;
use crate::{Error, Result, require};

/// Noise whose weakest direction has less than this share of the strongest's variance is singular.
const LEAST_VARIANCE: f64 = 1e-8;

/// Some values for each coil.
pub type Coils = Vec<Vec<Complex32>>;

/// The eigenvalues and eigenvectors of a Hermitian matrix's lower half, largest first.
pub fn eigenpairs(matrix: &Mat<Complex64>) -> Result<Vec<(f64, Vec<Complex64>)>> {
    let size = matrix.norm_max().max(f64::MIN_POSITIVE);
    let scaled = Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)] / size);
    let found = scaled
        .self_adjoint_eigen(Side::Lower)
        .map_err(|_| Error::run("an eigenvalue problem of the coils did not converge"))?;
    Ok((0..matrix.nrows())
        .rev()
        .map(|i| (found.S()[i].re * size, found.U().col(i).iter().copied().collect()))
        .collect())
}

/// The principal directions of the coils' values, and the energy along each.
pub fn principal(coils: &[Vec<Complex32>]) -> Result<Vec<(f64, Vec<Complex64>)>> {
    let product = |i: usize, j: usize| coils[i].iter().zip(&coils[j]).map(|(&a, &b)| widen(a) * widen(b).conj()).sum();
    eigenpairs(&Mat::from_fn(coils.len(), coils.len(), |i, j| if j <= i { product(i, j) } else { Complex64::ZERO }))
}

/// A matrix on the coils: each row makes one new coil.
#[derive(Clone)]
pub struct Mixing(Coils);

impl Mixing {
    /// The inverse square root of the noise's covariance, scaled to keep the mean variance, so that a
    /// regulariser's weight means about the same with it and without.
    pub fn whitening(noise: &[Vec<Complex32>]) -> Result<Self> {
        let (pairs, count) = (principal(noise)?, noise.len());
        require!(
            pairs[count - 1].0 > LEAST_VARIANCE * pairs[0].0,
            "the {} noise samples give {count} coils a singular covariance; set problem.whiten = false",
            noise[0].len()
        );
        let mean = pairs.iter().map(|pair| pair.0).sum::<f64>() / count as f64;
        let entry = |i: usize, j: usize| {
            narrow(pairs.iter().map(|(variance, u)| (mean / variance).sqrt() * u[i] * u[j].conj()).sum())
        };
        Ok(Self((0..count).map(|i| (0..count).map(|j| entry(i, j)).collect()).collect()))
    }

    /// Keeps the `count` principal components of these samples.
    pub fn compression(samples: &[Vec<Complex32>], count: usize) -> Result<Self> {
        let row = |(_, direction): &(f64, Vec<Complex64>)| direction.iter().map(|value| narrow(value.conj())).collect();
        Ok(Self(principal(samples)?[..count].iter().map(row).collect()))
    }

    pub fn apply(&self, coils: &mut Coils) {
        let mix = |row: &Vec<Complex32>| {
            let mut mixed = vec![Complex32::ZERO; coils[0].len()];
            for (&factor, coil) in row.iter().zip(&*coils) {
                vectorised(
                    #[inline(always)]
                    || mixed.iter_mut().zip(coil).for_each(|(sum, value)| *sum += factor * value),
                );
            }
            mixed
        };
        *coils = self.0.iter().map(mix).collect();
    }
}

/// The fields of wires round the image and along z, scaled to a root-sum-of-squares of 1. In a
/// volume, alternate wires reach towards either end.
pub fn birdcage(shape: [usize; 3], count: usize) -> Coils {
    let wires: Vec<_> = (0..count).map(|coil| Complex32::from_polar(1.5, TAU * coil as f32 / count as f32)).collect();
    let (mut maps, mut fields) = (vec![Vec::new(); count], wires.clone());
    for voxel in 0..shape.iter().product() {
        let index = unravel(voxel, shape);
        let [z, y, x] =
            [0, 1, 2].map(|axis| 2.0 * (index[axis] as f32 - (shape[axis] / 2) as f32) / shape[axis] as f32);
        for (coil, (field, wire)) in fields.iter_mut().zip(&wires).enumerate() {
            *field = (1.0 + if coil % 2 == 0 { 0.5 } else { -0.5 } * z) / (Complex32::new(y, x) - wire);
        }
        let norm = fields.iter().map(Complex32::norm_sqr).sum::<f32>().sqrt();
        maps.iter_mut().zip(&fields).for_each(|(map, field)| map.push(field / norm));
    }
    maps
}
