//! The wavelet transform and its regulariser.

use std::path::Path;
use std::rc::Rc;

use resolvent::config::Config;
use resolvent::field::{Field, Grid};
use resolvent::objective::Penalty;
use resolvent::parallel::Comm;
use resolvent::regulariser::wavelet::{self, Family, Settings, Transform};

use crate::random;
use crate::support::{Folder, rank_counts, relative_error};

const FAMILIES: [Family; 4] = [Family::Haar, Family::Db2, Family::Db3, Family::Db4];

fn transform(shape: &[usize], family: Family, levels: usize, shifts: [usize; 3]) -> Transform<f64> {
    let axes: Vec<_> = (0..shape.len()).collect();
    Transform::new(&Rc::new(Grid::new(shape, &Comm::solo())), family, levels, &axes, &shifts)
}

#[test]
fn the_transform_is_orthogonal_at_any_size() {
    for shape in [&[1][..], &[2], &[37], &[16, 16], &[1, 9], &[23, 1], &[15, 22], &[3, 5, 7], &[12, 9, 34]] {
        for family in FAMILIES {
            let (transform, x) = (transform(shape, family, 5, [1, 2, 3]), random(shape.iter().product(), 0));
            let mut y = x.clone();
            transform.forward(&mut y);
            let energy = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>();
            assert!((energy(&y) / energy(&x) - 1.0).abs() < 1e-13, "{shape:?} {family:?}");
            transform.inverse(&mut y);
            assert!(relative_error(&y, &x) < 1e-14, "{shape:?} {family:?}");
        }
    }
}

#[test]
fn each_family_has_its_vanishing_moments_and_no_more_along_every_axis() {
    for (moments, family) in (1..).zip(FAMILIES) {
        for shape in [[64, 1, 1], [1, 64, 1], [1, 1, 64]] {
            let zeros = |degree: i32| {
                let mut values: Vec<_> = (0..64).map(|i| (1.0 + f64::from(i) / 8.0).powi(degree)).collect();
                transform(&shape, family, 1, [0; 3]).forward(&mut values);
                values.iter().filter(|value| value.abs() < 1e-9).count() as i32
            };
            // All the details vanish, but for those that wrap round the end.
            assert_eq!((zeros(moments - 1), zeros(moments)), (33 - moments, 0), "{family:?} {shape:?}");
        }
    }
}

#[test]
fn a_constant_ends_in_one_coefficient() {
    let mut values = vec![1.0; 8 * 16 * 4];
    transform(&[8, 16, 4], Family::Db2, 4, [3, 1, 2]).forward(&mut values);
    values.retain(|value| value.abs() > 1e-10);
    assert!(relative_error(&values, &[512f64.sqrt()]) < 1e-12);
}

#[test]
fn the_exact_prox_is_the_limit_of_dual_steps_and_spinning_minimises_its_own_objective() {
    for (components, shifts) in [(1, 1), (2, 1), (2, 4)] {
        let grid = Rc::new(Grid { components, ..Grid::new(&[13, 10], &Comm::solo()) });
        let config = Config::parse("", Path::new("none"), &[]).unwrap();
        let mut penalty = Penalty::<f64>::new(&grid);
        let settings = Settings { shifts, ..Settings::default() };
        penalty.add("wavelet", 0.3, wavelet::build(&settings, &config, "regulariser.0", &grid).unwrap());
        resolvent::field::Ledger::of(&mut penalty).allocate();
        penalty.prox_iterations = 3000;
        let mut point = Field::zeros(&grid, components);
        point.local_mut().copy_from_slice(&random(130 * components, 1));
        let [mut direct, mut iterated, mut ones] = [(); 3].map(|()| point.zeros_like());
        ones.fill(1.0);
        penalty.prox(&point, 1.0, None, &mut direct);
        penalty.prox(&point, 1.0, Some(&ones), &mut iterated);
        assert!(direct.distance(&iterated) < 1e-3 * direct.norm());
        // R is homogeneous, so at the minimiser <point - x, x> = R(x).
        assert!(((point.dot(&iterated) - iterated.dot(&iterated)) / penalty.value(&iterated) - 1.0).abs() < 1e-3);
    }
}

#[test]
fn slabs_give_the_one_rank_result() {
    let folder = Folder::with_job(
        r#"problem = { kind = "ct", angles_deg = { start = 0, step = 15, count = 12 } }
        simulate.truth = "shepp-logan"
        solution.shape = [11, 16, 17]
        regulariser = [{ kind = "wavelet", weight = 0.3, family = "db3", shifts = 2 }]
        solver.method = "fista"
        stop.passes = 8"#,
    );
    let alone = folder.solve(1, "").solution();
    for &ranks in rank_counts(&[2, 3]) {
        assert!(relative_error(&folder.solve(ranks, "parallel.split=slab").solution(), &alone) < 1e-5);
    }
    folder.refuse(1, "run job.toml --restart regulariser.0.axes=[3]", &["regulariser.0.axes", "0 to 2"]);
    folder.refuse(1, "run job.toml --restart regulariser.0.levels=0", &["regulariser.0.levels"]);
}
