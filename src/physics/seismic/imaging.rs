//! How wavefields meet a change of the velocity.
//!
//! With S the diagonal of [`Operator::slopes`], a change dv scatters a wavefield u as the source
//! (P S dv + S dv P) u. Its transpose, against the adjoint wavefield, is the gradient.

use super::direct::{BATCH, Wavefield};
use super::factors::Operator;
use super::mesh::Mesh;
use crate::simd::{Floats, Level, MAX_LANES, Simd, dispatch, prefetch};

/// Rows ahead that are fetched. A row's neighbours mostly lie within this many of it.
const LEAD: usize = 32;

/// A complex vector.
type Pair<S> = [<S as Simd>::Floats; 2];

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32], width: usize, row: u32, lane: usize) -> Pair<S> {
    let parts = &values[2 * width * row as usize + lane..][..width + S::LANES];
    [simd.load(parts), simd.load(&parts[width..])]
}

#[inline(always)]
fn mul_add<S: Simd>([a, b]: Pair<S>, [c, d]: Pair<S>, [re, im]: Pair<S>) -> Pair<S> {
    [b.neg_mul_add(d, a.mul_add(c, re)), b.mul_add(c, a.mul_add(d, im))]
}

pub struct Imaging<'a> {
    pub mesh: &'a Mesh,
    pub operator: &'a Operator,
    pub forward: &'a Wavefield,
}

impl Imaging<'_> {
    /// Adds Re S (adjoint P u + u P adjoint), summed over the lanes, to `gradient`.
    pub fn correlate(self, adjoint: &Wavefield, gradient: &mut [f32]) {
        match adjoint.width() {
            BATCH => dispatch!(Level::current(), |simd| correlate::<_, BATCH>(simd, self, adjoint, gradient)),
            _ => dispatch!(Level::current(), |simd| correlate::<_, { BATCH / 2 }>(simd, self, adjoint, gradient)),
        }
    }

    /// Makes `scattered` the sources that `change` makes of the forward wavefields.
    pub fn scatter(self, change: &[f32], scattered: &mut Wavefield) {
        let sources = scattered.overwrite(&self.mesh.tree, self.forward.width());
        dispatch!(Level::current(), |simd| scatter(simd, self, change, sources));
    }

    /// Adds Shin's pseudo-Hessian (2001), the energy |S u|^2 of the scattered sources, with each
    /// lane weighted by `energies`, which is padded as the lanes are.
    pub fn illuminate(self, energies: &[f32], diagonal: &mut [f32]) {
        dispatch!(Level::current(), |simd| illuminate(simd, self, energies, diagonal));
    }
}

/// A constant width unrolls the lanes, and leaves one bounds check for each row.
#[inline(always)]
fn correlate<S: Simd, const WIDTH: usize>(
    simd: S,
    Imaging { mesh, operator, forward }: Imaging<'_>,
    adjoint: &Wavefield,
    gradient: &mut [f32],
) {
    let (zero, nodes) = (simd.splat(0.0), mesh.entry_of.len());
    let u = &forward.values().as_chunks::<WIDTH>().0.as_chunks::<2>().0[..nodes];
    let v = &adjoint.values().as_chunks::<WIDTH>().0.as_chunks::<2>().0[..nodes];
    for (row, (&entry, slope)) in mesh.entry_of.iter().zip(&operator.slopes).enumerate() {
        let (points, mut sums) = (mesh.spread(row as u32, operator.mass), [[zero; 2]; 2]);
        for (side, sum) in sums.iter_mut().enumerate() {
            let (field, other_field) = if side == 0 { (u, v) } else { (v, u) };
            let ahead = field.as_ptr().wrapping_add(row + LEAD).cast::<[f32; MAX_LANES]>();
            (0..2 * WIDTH / MAX_LANES).for_each(|line| prefetch(ahead.wrapping_add(line)));
            for chunk in 0..WIDTH / S::LANES {
                let (lane, mut spread) = (chunk * S::LANES, [zero; 2]);
                for &(other, weight) in &points {
                    let ([re, im], weight) = (&field[other as usize], simd.splat(weight));
                    spread[0] = simd.load(&re[lane..]).mul_add(weight, spread[0]);
                    spread[1] = simd.load(&im[lane..]).mul_add(weight, spread[1]);
                }
                let [re, im] = &other_field[row];
                *sum = mul_add::<S>([simd.load(&re[lane..]), simd.load(&im[lane..])], spread, *sum);
            }
        }
        let [re, im] = [sums[0][0] + sums[1][0], sums[0][1] + sums[1][1]];
        gradient[entry as usize] += (re * simd.splat(slope.re) - im * simd.splat(slope.im)).sum();
    }
}

#[inline(always)]
fn scatter<S: Simd>(simd: S, Imaging { mesh, operator, forward }: Imaging<'_>, change: &[f32], sources: &mut [f32]) {
    let (width, values) = (forward.width(), forward.values());
    let moved = |row: u32| operator.slopes[row as usize] * change[mesh.entry_of[row as usize] as usize];
    for (row, source) in (0..).zip(sources.chunks_mut(2 * width)) {
        let points =
            mesh.spread(row, operator.mass).map(|(other, weight)| (other, weight * (moved(row) + moved(other))));
        for lane in (0..width).step_by(S::LANES) {
            let mut sum = [simd.splat(0.0); 2];
            for (other, entry) in points {
                sum = mul_add::<S>(
                    [simd.splat(entry.re), simd.splat(entry.im)],
                    load(simd, values, width, other, lane),
                    sum,
                );
            }
            simd.store(&mut source[lane..], sum[0]);
            simd.store(&mut source[width + lane..], sum[1]);
        }
    }
}

#[inline(always)]
fn illuminate<S: Simd>(
    simd: S,
    Imaging { mesh, operator, forward }: Imaging<'_>,
    energies: &[f32],
    diagonal: &mut [f32],
) {
    for (row, (&entry, slope)) in (0..).zip(mesh.entry_of.iter().zip(&operator.slopes)) {
        let mut sum = simd.splat(0.0);
        for lane in (0..forward.width()).step_by(S::LANES) {
            let [re, im] = load(simd, forward.values(), forward.width(), row, lane);
            sum = (re * re + im * im).mul_add(simd.load(&energies[lane..]), sum);
        }
        diagonal[entry as usize] += slope.norm_sqr() * sum.sum();
    }
}
