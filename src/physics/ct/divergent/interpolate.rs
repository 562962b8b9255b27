//! FDK's back projection: each voxel reads the frame where it falls, over its squared depth. The
//! matched transpose would leave moire where voxels and pixels differ in size.

use super::geometry::step;
use super::line::{PAD, Window, gather, is_near, lanes};
use super::tile::Tile;
use super::view::View;
use crate::simd::{Floats, Kernel, Simd};

pub struct Back<'a> {
    pub tile: &'a mut Tile,
    pub view: &'a View,
    pub is_upright: bool,
    /// Column by column, with the zeros that lead the first.
    pub frame: &'a [f32],
    pub stride: usize,
}

#[inline(always)]
fn blend<V: Floats>(a: V, b: V, weight: V) -> V {
    weight.mul_add(b - a, a)
}

impl Kernel for Back<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { tile, view, is_upright, frame, stride } = self;
        let (zero, one, next) = (simd.splat(0.0), simd.splat(1.0), simd.splat_integer(1));
        let rise = [view.matrix[0][2] as f32, view.matrix[1][2] as f32, view.matrix[2][2] as f32];
        let (last_column, rows) = ((frame.len() - PAD) / stride - 1, (stride - PAD) as f32);
        for (y, x) in (0..tile.shape[1]).flat_map(|y| (0..tile.shape[0]).map(move |x| (y, x))).collect::<Vec<_>>() {
            let foot = view.apply(step(tile.corner(), 1.0, [x as f64, y as f64, 0.0]));
            let (start, len) = (tile.first() + x * tile.strides[0] + y * tile.strides[1], tile.shape[2]);
            let line = &mut tile.store[start..][..len.next_multiple_of(S::LANES)];
            let vectors = line.chunks_exact_mut(S::LANES).zip((0..).step_by(S::LANES));
            let inverse = 1.0 / foot[2];
            let (row, column, pitch) = ((foot[0] * inverse) as f32, foot[1] * inverse, rise[0] * inverse as f32);
            let span = pitch * (S::LANES - 1) as f32;
            if is_upright && is_near::<S>(span.abs(), 2) {
                if !(0.0..last_column as f64).contains(&column) {
                    continue;
                }
                let (pixels, weight) = (&frame[column as usize * stride..], simd.splat(column.fract() as f32));
                for (voxels, z) in vectors {
                    let row = row + z as f32 * pitch;
                    let (position, lowest) =
                        (lanes(simd).mul_add(simd.splat(pitch), simd.splat(row)), row + span.min(0.0));
                    let (index, mut values) = (simd.truncate(position.floor()), [zero; 2]);
                    for (value, pixels) in values.iter_mut().zip([pixels, &pixels[stride..]]) {
                        let window = Window::<S, true>::new(simd, &pixels[..PAD + stride], PAD as i32, lowest, 2);
                        *value =
                            blend(window.at(simd, index), window.at(simd, index + next), position - position.floor());
                    }
                    let gain = simd.splat((inverse * inverse) as f32);
                    simd.store(voxels, blend(values[0], values[1], weight).mul_add(gain, simd.load(voxels)));
                }
                continue;
            }
            for (voxels, z) in vectors {
                let (z, mut scaled) = (lanes(simd) + simd.splat(z as f32), [zero; 3]);
                for axis in 0..3 {
                    scaled[axis] = z.mul_add(simd.splat(rise[axis]), simd.splat(foot[axis] as f32));
                }
                let inverse = one / scaled[2];
                let (row, column) = ((scaled[0] * inverse).max(zero - one).min(simd.splat(rows)), scaled[1] * inverse);
                let gain =
                    column.if_less(zero, zero, column.if_less(simd.splat(last_column as f32), inverse * inverse, zero));
                let index = simd.truncate(column.floor()) * simd.splat_integer(stride as i32)
                    + simd.truncate(row.floor() + simd.splat(PAD as f32));
                let mut values = [zero; 2];
                for (value, index) in values.iter_mut().zip([index, index + simd.splat_integer(stride as i32)]) {
                    *value = blend(gather(simd, frame, index), gather(simd, frame, index + next), row - row.floor());
                }
                simd.store(
                    voxels,
                    blend(values[0], values[1], column - column.floor()).mul_add(gain, simd.load(voxels)),
                );
            }
        }
    }
}
