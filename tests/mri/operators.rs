//! The Fourier encodings, against direct sums.

use std::f64::consts::TAU;

use num_complex::{Complex32, Complex64};
use resolvent::physics::mri::encoding::{Encoding, Scratch, Sites, unravel};
use resolvent::physics::mri::gridding::{ACCURACIES, Window};

use crate::random;
use crate::support::relative_error;

fn complex(len: usize, seed: u64) -> Vec<Complex32> {
    random(2 * len, seed).chunks(2).map(|pair| Complex32::new(pair[0] as f32, pair[1] as f32)).collect()
}

/// The larger relative error of the forward transform and its adjoint.
fn error(shape: [usize; 3], sites: Sites, width: usize) -> f64 {
    let (voxels, scratch) = (shape.iter().product::<usize>(), &mut Scratch::default());
    let (image, samples) = (complex(voxels, 1), complex(sites.count(), 2));
    let (mut forward, mut adjoint) = (vec![Complex64::ZERO; samples.len()], vec![Complex64::ZERO; voxels]);
    let widen = |value: Complex32| Complex64::new(value.re.into(), value.im.into());
    for (sample, voxel) in (0..samples.len()).flat_map(|sample| (0..voxels).map(move |voxel| (sample, voxel))) {
        let (k, r) = (sites.frequency(sample, shape), unravel(voxel, shape));
        let turns = |axis: usize| f64::from(k[axis]) * (r[axis] as f64 - (shape[axis] / 2) as f64) / shape[axis] as f64;
        let entry = Complex64::from_polar((voxels as f64).sqrt().recip(), -TAU * (0..3).map(turns).sum::<f64>());
        forward[sample] += entry * widen(image[voxel]);
        adjoint[voxel] += entry.conj() * widen(samples[sample]);
    }
    let encoding = Encoding::new(shape, sites, Window { width });
    let differ = |ours: Vec<Complex32>, exact: &[Complex64]| {
        relative_error::<f32, f64>(bytemuck::cast_slice(&ours), bytemuck::cast_slice(exact))
    };
    differ(encoding.sample(&image, scratch), &forward).max(differ(encoding.image(&samples, scratch), &adjoint))
}

#[test]
fn cartesian_encoding_is_the_centred_unitary_transform_at_any_size() {
    for shape in [[1, 16, 32], [1, 46, 45], [1, 3, 128], [1, 49, 17], [5, 6, 19], [8, 11, 4], [2, 2, 2]] {
        let draws = random(shape.iter().product(), 3);
        let is_kept = |&point: &u32| draws[point as usize] > 0.0 && point as usize / shape[2] % 3 != 1 || point == 0;
        let error = error(shape, Sites::Grid((0..draws.len() as u32).filter(is_kept).collect()), 4);
        assert!(error < 1e-6, "{shape:?}: {error}");
    }
}

#[test]
fn the_nufft_has_its_stated_accuracy() {
    for shape in [[1, 32, 32], [1, 21, 37], [8, 16, 8], [7, 9, 10]] {
        let point = |k: &[f64]| [0, 1, 2].map(|axis| (k[axis] * (shape[axis] / 2) as f64) as f32);
        for (width, tolerance) in ACCURACIES {
            let error = error(shape, Sites::Free(random(3 * 500, 4).chunks(3).map(point).collect()), width);
            println!("{shape:?}, width {width}: {error:.1e}");
            assert!(error < tolerance, "{shape:?}, width {width}: {error}");
        }
    }
}
