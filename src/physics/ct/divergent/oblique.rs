//! Views at any slant. The lanes are rays of one column, each stepping along its own axis,
//! unless the column is one that [`Leaning`] can do faster.

use super::cone::{Back, Forward, Patch};
use super::geometry::{dot, step};
use super::leaning::Leaning;
use super::line::{PAD, gather, lanes};
use super::tile::Tile;
use crate::simd::{Floats, Kernel, MAX_LANES, Simd};

/// One of the two axes along which a ray interpolates.
#[derive(Clone, Copy)]
struct Lateral<V> {
    start: V,
    slope: V,
    len: V,
    stride: V,
}

/// A vector of rays in one tile.
struct Packet<V> {
    /// The first and the last plane of each, and the most planes of any.
    first: V,
    last: V,
    count: usize,
    stride: V,
    base: V,
    sides: [Lateral<V>; 2],
}

impl<V: Floats> Packet<V> {
    #[inline(always)]
    fn new<S: Simd<Floats = V>>(simd: S, tile: &Tile, patch: &Patch<'_>, row: usize, column: usize) -> Self {
        let (view, zero, one) = (patch.view, simd.splat(0.0), simd.splat(1.0));
        let direction = view.direction.at(row as f64, column as f64);
        let origin = step(view.origin.at(row as f64, column as f64), -1.0, tile.corner());
        // Single precision is enough from a point of the ray that is near the tile.
        let along = -dot(origin, direction) / dot(direction, direction);
        let (origin, down) = (step(origin, along, direction), step(view.origin.down, along, view.direction.down));
        let [mut points, mut directions, mut lens, mut strides] = [[zero; 3]; 4];
        for axis in 0..3 {
            points[axis] = lanes(simd).mul_add(simd.splat(down[axis] as f32), simd.splat(origin[axis] as f32));
            directions[axis] =
                lanes(simd).mul_add(simd.splat(view.direction.down[axis] as f32), simd.splat(direction[axis] as f32));
            (lens[axis], strides[axis]) = (simd.splat(tile.shape[axis] as f32), simd.splat(tile.strides[axis] as f32));
        }
        let (x, y, z) = (directions[0].abs(), directions[1].abs(), directions[2].abs());
        for values in [&mut points, &mut directions, &mut lens, &mut strides] {
            // The fastest axis first; z stays last unless it is that one.
            let [a, b, c] = *values;
            let (ahead, beside) = (y.if_less(x, a, b), y.if_less(x, b, a));
            *values = [x.max(y).if_less(z, c, ahead), beside, x.max(y).if_less(z, ahead, c)];
        }
        let (mut first, mut last) = (zero, lens[0] - one);
        let mut sides = [Lateral { start: zero, slope: zero, len: zero, stride: zero }; 2];
        for (side, axis) in sides.iter_mut().zip(1..3) {
            let slope = directions[axis] / directions[0];
            let start = points[0].neg_mul_add(slope, points[axis]);
            let inverse = one / slope.abs().if_less(simd.splat(1e-9), simd.splat(1e-9), slope);
            let (enters, leaves) = ((zero - one - start) * inverse, (lens[axis] - start) * inverse);
            first = first.max(enters.min(leaves).floor() + one);
            last = last.min(enters.max(leaves).floor());
            *side = Lateral { start, slope, len: lens[axis], stride: strides[axis] };
        }
        let mut counts = [0.0; MAX_LANES];
        simd.store(&mut counts, last - first + one);
        let count = counts.iter().fold(0.0, |most, &count| if count > most { count } else { most }) as usize;
        let (first, base) = (first.min(lens[0]), simd.splat(tile.first() as f32));
        Self { first, last, count, stride: strides[0], base, sides }
    }

    /// The four voxels that each ray reads in its `index`-th plane, as places in the store and weights.
    #[inline(always)]
    fn corners<S: Simd<Floats = V>>(&self, simd: S, index: usize) -> [(S::Integers, V); 4] {
        let (zero, one, plane) = (simd.splat(0.0), simd.splat(1.0), self.first + simd.splat(index as f32));
        let is_inside = self.last.if_less(plane, zero, one);
        let mut place = (plane * is_inside).mul_add(self.stride, self.base);
        let mut fractions = [zero; 2];
        for (side, fraction) in self.sides.iter().zip(&mut fractions) {
            let position = plane.mul_add(side.slope, side.start).max(zero - one).min(side.len);
            let floor = position.floor().min(side.len - one);
            (place, *fraction) = (floor.mul_add(side.stride, place), position - floor);
        }
        let (far, [a, b]) = (is_inside * fractions[0], [self.sides[0].stride, self.sides[1].stride]);
        let near = is_inside - far;
        [
            (simd.truncate(place), near.neg_mul_add(fractions[1], near)),
            (simd.truncate(place + a), far.neg_mul_add(fractions[1], far)),
            (simd.truncate(place + b), near * fractions[1]),
            (simd.truncate(place + a + b), far * fractions[1]),
        ]
    }
}

impl Kernel for Forward<'_, false> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { tile, patch, frame } = self;
        for (column, pixels) in patch.columns.clone().zip(frame.chunks_mut(patch.stride)) {
            if let Some(leaning) = Leaning::new::<S>(tile, &patch, column) {
                leaning.forward(simd, tile, pixels);
                continue;
            }
            for row in patch.rows.clone().step_by(S::LANES) {
                let (packet, mut sum) = (Packet::new(simd, tile, &patch, row, column), simd.load(&pixels[row..]));
                for index in 0..packet.count {
                    for (place, weight) in packet.corners(simd, index) {
                        sum = gather(simd, &tile.store[..], place).mul_add(weight, sum);
                    }
                }
                simd.store(&mut pixels[row..], sum);
            }
        }
    }
}

impl Kernel for Back<'_, false> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { tile, patch, frame } = self;
        let (mut places, mut terms) = ([[0.0; MAX_LANES]; 4], [[0.0; MAX_LANES]; 4]);
        for (index, column) in patch.columns.clone().enumerate() {
            let pixels = &frame[index * patch.stride..][..PAD + patch.stride];
            if let Some(leaning) = Leaning::new::<S>(tile, &patch, column) {
                leaning.back(simd, pixels, tile);
                continue;
            }
            for row in patch.rows.clone().step_by(S::LANES) {
                let (packet, value) = (Packet::new(simd, tile, &patch, row, column), simd.load(&pixels[PAD + row..]));
                let voxels = &mut tile.store[..];
                for index in 0..packet.count {
                    for (corner, (place, weight)) in packet.corners(simd, index).into_iter().enumerate() {
                        simd.store(&mut places[corner], simd.floats_from_bits(place));
                        simd.store(&mut terms[corner], weight * value);
                    }
                    // Lanes may meet in a voxel, so they add one at a time.
                    for (places, terms) in places.iter().zip(&terms) {
                        for (place, term) in places[..S::LANES].iter().zip(terms) {
                            voxels[place.to_bits() as usize] += term;
                        }
                    }
                }
            }
        }
    }
}
