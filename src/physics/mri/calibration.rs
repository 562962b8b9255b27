//! The fully sampled block at the centre of k-space, which coil maps are estimated from.

use num_complex::Complex32;

use super::coils::Coils;
use super::encoding::{Encoding, Scratch, Sites, centred};
use super::gridding::Window;
use super::scan::Samples;
use crate::real::widen;

/// Descent steps that fit a coarse image to the central samples of a trajectory.
const FITTING_STEPS: usize = 15;

pub struct Block {
    pub shape: [usize; 3],
    /// Each coil's values, in row-major order.
    pub coils: Coils,
}

impl Block {
    /// The largest block of up to `most` samples a side.
    pub fn find(samples: &Samples, shape: [usize; 3], most: usize) -> Self {
        let limit = shape.map(|len| len.min(most));
        match &samples.sites {
            Sites::Grid(indices) => Self::cut(indices, &samples.coils, shape, limit),
            Sites::Free(points) => Self::fit(points, &samples.coils, shape, limit),
        }
    }

    fn cut(indices: &[u32], coils: &Coils, shape: [usize; 3], limit: [usize; 3]) -> Self {
        let find =
            |size| centred(size, shape).map(|index| indices.binary_search(&index).ok()).collect::<Option<Vec<_>>>();
        let (mut size, mut samples) = ([1; 3], Vec::new());
        for axis in (0..3).cycle().take(3 * limit.iter().max().unwrap_or(&0)) {
            let mut larger = size;
            larger[axis] += 1;
            if let Some(found) = (larger[axis] <= limit[axis]).then(|| find(larger)).flatten() {
                (size, samples) = (larger, found);
            }
        }
        Self {
            shape: size,
            coils: coils.iter().map(|coil| samples.iter().map(|&sample| coil[sample]).collect()).collect(),
        }
    }

    /// Fits each coil's image, at twice the block's resolution, by steepest descent with density weights.
    fn fit(points: &[[f32; 3]], coils: &Coils, shape: [usize; 3], size: [usize; 3]) -> Self {
        let coarse = [0, 1, 2].map(|axis| shape[axis].min(2 * size[axis]));
        let is_inside = |&sample: &usize| (0..3).all(|axis| 2.0 * points[sample][axis].abs() < coarse[axis] as f32);
        let inside: Vec<_> = (0..points.len()).filter(is_inside).collect();
        let (window, scratch) = (Window { width: 4 }, &mut Scratch::default());
        let measured =
            Encoding::new(coarse, Sites::Free(inside.iter().map(|&sample| points[sample]).collect()), window);
        let block = Encoding::new(coarse, Sites::Grid(centred(size, coarse).collect()), window);
        let areas = measured.areas().unwrap_or_default();
        let fit = |coil: &Vec<Complex32>| {
            let mut residual: Vec<_> = inside.iter().map(|&sample| coil[sample]).collect();
            let mut image = vec![Complex32::ZERO; measured.voxels()];
            for _ in 0..FITTING_STEPS {
                let weighted: Vec<_> = residual.iter().zip(&areas).map(|(value, area)| value * area).collect();
                let direction = measured.image(&weighted, scratch);
                let change = measured.sample(&direction, scratch);
                let slope: f64 = direction.iter().map(|&value| widen(value).norm_sqr()).sum();
                let curvature: f64 =
                    change.iter().zip(&areas).map(|(&value, &area)| f64::from(area) * widen(value).norm_sqr()).sum();
                let step = (slope / curvature.max(f64::MIN_POSITIVE)) as f32;
                image.iter_mut().zip(&direction).for_each(|(value, direction)| *value += step * direction);
                residual.iter_mut().zip(&change).for_each(|(value, change)| *value -= step * change);
            }
            block.sample(&image, scratch)
        };
        Self { shape: size, coils: coils.iter().map(fit).collect() }
    }
}
