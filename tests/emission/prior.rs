//! The relative difference prior and the Poisson loss against their formulas.

use std::rc::Rc;

use rand::RngExt;
use resolvent::field::{Datum, Field, Grid};
use resolvent::loss::{Loss, Poisson};
use resolvent::parallel::Comm;
use resolvent::random::generator;
use resolvent::regulariser::Smooth;
use resolvent::regulariser::relative_difference::RelativeDifference;

use crate::support::{Folder, rank_counts, relative_error};

/// The definition, over every pair of voxels.
fn definition(x: &Field<f64>, kappa: &Field<f64>, epsilon: f64) -> f64 {
    let Grid { shape, spacing, .. } = &**x.grid();
    let index = |i: usize, axis: usize| (i / shape[axis + 1..].iter().product::<usize>() % shape[axis]) as f64;
    let (x, k, mut sum) = (x.local(), kappa.local(), 0.0);
    for (i, j) in (0..x.len()).flat_map(|i| (0..x.len()).map(move |j| (i, j))) {
        let steps: Vec<_> = (0..shape.len()).map(|axis| index(i, axis) - index(j, axis)).collect();
        if x[i] != x[j] && steps.iter().all(|step| step.abs() <= 1.0) {
            let distance = steps.iter().zip(spacing).map(|(step, mm)| (step * mm).powi(2)).sum::<f64>().sqrt();
            let d = x[i] - x[j];
            sum += spacing[shape.len() - 1] / distance * k[i] * k[j] * d * d / (x[i] + x[j] + 2.0 * d.abs() + epsilon);
        }
    }
    sum / 2.0
}

#[test]
fn the_prior_and_its_derivatives_follow_the_definition() {
    for shape in [&[4, 5, 6][..], &[1, 7, 3], &[6, 5], &[9]] {
        let grid =
            Rc::new(Grid { spacing: [2.0, 3.0, 3.5][..shape.len()].to_vec(), ..Grid::new(shape, &Comm::solo()) });
        let mut random = generator(1, "prior", 0);
        let [x, kappa, direction] = [(); 3].map(|()| {
            let mut field = Field::<f64>::zeros(&grid, 1);
            field.local_mut().fill_with(|| random.random());
            field
        });
        let mut prior = RelativeDifference::new(&kappa, 2.0, 0.01);
        assert!((prior.value(&x) / definition(&x, &kappa, 0.01) - 1.0).abs() < 1e-12);

        let ends = [1e-6, -1e-6].map(|step| {
            let mut moved = x.clone();
            moved.add_scaled(step, &direction);
            moved
        });
        let [mut gradient, mut change, mut product, mut diagonal] = [(); 4].map(|()| x.zeros_like());
        prior.add_gradient(&x, 1.0, &mut gradient);
        let slope = (definition(&ends[0], &kappa, 0.01) - definition(&ends[1], &kappa, 0.01)) / 2e-6;
        assert!((gradient.dot(&direction) / slope - 1.0).abs() < 1e-6);
        prior.add_gradient(&ends[0], 5e5, &mut change);
        prior.add_gradient(&ends[1], -5e5, &mut change);
        prior.add_curvature(&x, &direction, 1.0, &mut product);
        assert!(relative_error(product.local(), change.local()) < 1e-5);

        prior.add_curvature_diagonal(&x, 1.0, &mut diagonal);
        for voxel in 0..grid.voxels() {
            let (mut unit, mut column) = (x.zeros_like(), x.zeros_like());
            unit.local_mut()[voxel] = 1.0;
            prior.add_curvature(&x, &unit, 1.0, &mut column);
            assert!((column.local()[voxel] / diagonal.local()[voxel] - 1.0).abs() < 1e-12);
        }
    }
}

#[test]
fn the_prior_is_finite_at_zero_and_keeps_tiny_values() {
    let grid = Rc::new(Grid::new(&[4, 4], &Comm::solo()));
    let mut kappa = Field::<f32>::zeros(&grid, 1);
    kappa.fill(1.0);
    let mut prior = RelativeDifference::new(&kappa, 2.0, 0.0);
    let [large, small] = [1.0, 1e-25].map(|scale| {
        let (mut x, mut gradient) = (kappa.zeros_like(), kappa.zeros_like());
        x.local_mut()[..3].copy_from_slice(&[scale, 2.0 * scale, 0.0]);
        prior.add_gradient(&x, 1.0, &mut gradient);
        gradient.local().to_vec()
    });
    assert!(relative_error(&small, &large) < 1e-6);
}

#[test]
fn the_prior_crosses_slabs() {
    let folder = Folder::with_job(
        r#"problem = { kind = "ct", angles_deg = { start = 0, step = 15, count = 12 } }
           simulate.truth = "shepp-logan"
           solution = { shape = [6, 16, 16], lower = 0, initial = 0.2 }
           regulariser = [{ kind = "relative-difference", weight = 3, epsilon = 0.1 }]
           solver = { method = "ista", step = 0.002 }
           stop.passes = 20"#,
    );
    let alone = folder.solve(1, "").solution();
    for &ranks in rank_counts(&[3]) {
        assert!(relative_error(&folder.solve(ranks, "parallel.split=slab").solution(), &alone) < 1e-5);
    }
    folder.refuse(1, "check job.toml solution.lower=-1", &["solution.lower = 0"]);
}

fn poisson(mean: f64, count: f64) -> (f64, f64) {
    let mut prediction = [mean];
    let datum = Datum { block: 0, components: 1, observed: &[count], weights: None, offset: None };
    (Poisson.derive(datum, &mut prediction), prediction[0])
}

#[test]
fn the_poisson_loss_follows_its_formula_at_every_scale_and_is_finite_at_zero() {
    for scale in [1e-30, 1e-9, 1.0, 7e12] {
        for ratio in [2e-6, 0.01, 0.7, 0.71, 1.0, 1.41, 1.42, 300.0] {
            let (value, slope) = poisson(ratio * scale, scale);
            assert!(
                (value / scale - (ratio - 1.0 - f64::ln(ratio))).abs() < 1e-13 * ratio.max(1.0),
                "{ratio} x {scale}"
            );
            assert!((slope - (1.0 - 1.0 / ratio)).abs() < 1e-13 / ratio.min(1.0));
        }
    }
    assert_eq!([poisson(0.0, 0.0), poisson(2.5, 0.0), poisson(2.5, f64::NAN)], [(0.0, 1.0), (2.5, 1.0), (0.0, 0.0)]);
    let ((value, slope), (next, _)) = (poisson(0.0, 3.0), poisson(1e-12, 3.0));
    assert!(value.is_finite() && ((next - value) / 1e-12 / slope - 1.0).abs() < 1e-5);
}
