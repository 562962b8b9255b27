//! TV's zero boundary and Hessian, and the MRI of a signal.

use std::f64::consts::TAU;
use std::path::Path;
use std::rc::Rc;

use num_complex::Complex64;
use rand::RngExt;
use resolvent::config::Config;
use resolvent::field::{Field, Grid};
use resolvent::parallel::Comm;
use resolvent::regulariser::{Regulariser, RegulariserSettings};

use crate::assert_near;
use crate::support::{Folder, rank_counts, relative_error};

fn noise(len: usize, index: u64) -> Vec<f64> {
    let mut random = resolvent::random::generator(2, "noise", index);
    (0..len).map(|_| random.random_range(-1.0..1.0)).collect()
}

#[test]
fn a_zero_boundary_gives_the_formulas_objective_and_its_minimiser() {
    let (rows, columns) = (50, 47);
    let folder = Folder::with_job(
        "problem = { kind = 'denoise', data = 'data.npy', precision = 'double' }
        regulariser = [{ kind = 'tv', weight = 0.2, smoothing = 0.1, boundary = 'zero' }]
        stop.tolerance = 1e-9",
    );
    let data = noise(rows * columns, 0);
    folder.write_array("data.npy", &[rows, columns], data.clone());
    let objective = |x: &[f64]| {
        let term = |i: usize| {
            let (up, left) = (
                if i >= columns { x[i - columns] } else { 0.0 },
                if i.is_multiple_of(columns) { 0.0 } else { x[i - 1] },
            );
            (x[i] - data[i]).powi(2) / 2.0 + 0.2 * (x[i] - up).hypot(x[i] - left).hypot(0.1)
        };
        (0..x.len()).map(term).sum::<f64>()
    };
    for &ranks in [&[1], rank_counts(&[3])].concat().iter() {
        let result = folder.solve(ranks, "");
        let (x, direction) = (result.solution(), noise(data.len(), 1));
        assert_near(result.last("objective"), objective(&x), 1e-12);
        let moved = |step: f64| objective(&x.iter().zip(&direction).map(|(x, d)| x + step * d).collect::<Vec<_>>());
        assert!((moved(1e-5) - moved(-1e-5)).abs() / 2e-5 < 1e-4);
    }
}

#[test]
fn the_hessian_of_tv_is_the_derivative_of_its_gradient() {
    let grid = Rc::new(Grid { components: 2, ..Grid::new(&[7, 9], &Comm::solo()) });
    for details in ["boundary = 'zero'", "isotropic = false"] {
        let text = format!("regulariser = [{{ kind = 'tv', weight = 1, smoothing = 0.3, {details} }}]");
        let config = Config::parse(&text, Path::new("tv"), &[]).unwrap();
        let built = RegulariserSettings::read_all(&config).unwrap()[0].build::<f64>(&config, &grid, 2).unwrap();
        let Regulariser::Analysis(mut tv) = built else { panic!("tv is an analysis term") };
        let [mut x, mut direction, mut exact, mut differenced] = [0; 4].map(|_| Field::zeros(&grid, 2));
        x.local_mut().copy_from_slice(&noise(126, 0));
        direction.local_mut().copy_from_slice(&noise(126, 1));
        let (mut dual, mut moved) = (Field::zeros(&grid, tv.dual_channels()), x.clone());
        tv.hessian(&x, &direction, 1.0, &mut dual);
        tv.adjoint(&dual, &mut exact, false, &|_, _| {});
        for step in [1e-5, -1e-5] {
            moved.set_step(&x, step, &direction);
            tv.curve(&moved, &moved, 0.5 / step, &mut dual);
            tv.adjoint(&dual, &mut differenced, true, &|_, _| {});
        }
        assert!(relative_error(exact.local(), differenced.local()) < 1e-8);
    }
}

#[test]
fn a_signals_mri_is_the_centred_unitary_transform() {
    for len in [16, 15] {
        let folder =
            Folder::with_job(&format!("problem.kind = 'mri'\nsimulate.truth = 'truth.npy'\nsolution.shape = [{len}]"));
        let truth = noise(2 * len, 0);
        folder.write_array("truth.npy", &[len], truth.clone());
        folder.succeed(1, "simulate job.toml");
        let centred = |index: usize| index as f64 - (len / 2) as f64;
        let sample = |k: usize| {
            let wave =
                |r: usize| Complex64::from_polar((len as f64).powf(-0.5), -TAU * centred(k) * centred(r) / len as f64);
            (0..len).map(|r| Complex64::new(truth[2 * r], truth[2 * r + 1]) * wave(r)).sum::<Complex64>()
        };
        let expected: Vec<_> = (0..len).map(sample).flat_map(|value| [value.re, value.im]).collect();
        assert!(relative_error(&folder.open("job.data.h5").values("data"), &expected) < 1e-13);
        for &ranks in [&[1], rank_counts(&[2])].concat().iter() {
            assert!(relative_error(&folder.solve(ranks, "problem.data=job.data.h5").solution(), &truth) < 1e-9);
        }
    }
}
