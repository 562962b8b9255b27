//! The projectors against a plain statement of Joseph's method, exact integrals and ASTRA.

use rand::RngExt;
use resolvent::physics::Linear;
use resolvent::physics::ct::divergent::{Cone, Fan, Geometry, Pose, Rays, norm, step};
use resolvent::random::{Generator, generator};
use resolvent::simd::Level;

use crate::exact::{CONE, FAN, PARALLEL, Scan};
use crate::support::{Folder, relative_error};
use crate::{fixture, read};

/// Calls `entry(pixel, voxel, weight)` for every entry of the matrix, one ray at a time in f64.
fn joseph(geometry: &Geometry, mut entry: impl FnMut(usize, usize, f64)) {
    let ([nz, ny, nx], [dz, dy, dx], [rows, columns]) = (geometry.shape, geometry.spacing, geometry.detector);
    let (lens, sides) = ([nx, ny, nz], [dx, -dy, dz]);
    for pixel in 0..geometry.poses.len() * rows * columns {
        let (pose, row, column) =
            (geometry.poses[pixel / (rows * columns)], (pixel / columns % rows) as f64, (pixel % columns) as f64);
        let from = [0, 1, 2].map(|i| pose.pixel(row, column)[i] / sides[i] + (lens[i] - 1) as f64 / 2.0);
        let along = [0, 1, 2].map(|i| pose.direction(row, column)[i] / sides[i]);
        let axis = (0..3).max_by(|&a, &b| along[a].abs().total_cmp(&along[b].abs())).unwrap();
        let length = norm(pose.direction(row, column)) / along[axis].abs();
        for plane in 0..lens[axis] {
            let mut point = step(from, (plane as f64 - from[axis]) / along[axis], along);
            point[axis] = plane as f64;
            for corner in 0..8 {
                let voxel = [0, 1, 2].map(|i| point[i].floor() + f64::from(corner >> i & 1));
                if (0..3).all(|i| (0.0..lens[i] as f64).contains(&voxel[i])) {
                    let weight: f64 = (0..3).map(|i| 1.0 - (point[i] - voxel[i]).abs()).product();
                    entry(
                        pixel,
                        (voxel[2] as usize * ny + voxel[1] as usize) * nx + voxel[0] as usize,
                        length * weight,
                    );
                }
            }
        }
    }
}

/// A grid of uneven voxels under pixels from a third to three times their size, near or parallel,
/// with the detector shifted, perhaps upside down or mirrored, and `slant` from upright.
fn random_geometry(random: &mut Generator, shape: [usize; 3], slant: f64) -> Geometry {
    let is_flat = shape[0] == 1;
    let spacing = [0; 3].map(|_| random.random_range(0.7..1.4));
    let radius = norm([0, 1, 2].map(|i| (shape[i] + 2) as f64 * spacing[i])) / 2.0;
    let (pixel, is_parallel) = (3f64.powf(random.random_range(-1.0..1.0)), random.random_bool(0.25));
    let detector = [if is_flat { 1 } else { random.random_range(1..70) }, random.random_range(1..70)];
    let mut pose = |_| {
        let (sin, cos) = random.random_range(0.0..7f64).sin_cos();
        let (distance, size) = (radius * random.random_range(1.7..5.0), pixel * if is_parallel { 1.0 } else { 2.0 });
        let [wide, high] = [0; 2].map(|_| if random.random() { size } else { -size });
        let mut jolt = |vector: [f64; 3], by: f64| vector.map(|part| part + by * random.random_range(-1.0..1.0));
        let (across, down) =
            (jolt([wide * cos, wide * sin, 0.0], 0.3 * slant * size), jolt([0.0, 0.0, high], 0.3 * slant * size));
        let (mut source, mut middle) = (
            jolt([distance * sin, -distance * cos, 0.0], 0.2 * radius),
            jolt([-distance * sin, distance * cos, 0.0], 0.5 * radius),
        );
        if is_flat {
            (source[2], middle[2]) = (0.0, 0.0);
        }
        let corner =
            step(step(middle, -((detector[1] - 1) as f64) / 2.0, across), -((detector[0] - 1) as f64) / 2.0, down);
        // A steep slant stands the whole instrument on its side, so that rays step along z.
        let stand = |[x, y, z]: [f64; 3]| if slant == 1.0 { [x, z, y] } else { [x, y, z] };
        let rays = if is_parallel { Rays::Along(stand(source)) } else { Rays::From(stand(source)) };
        Pose { rays, corner: stand(corner), across: stand(across), down: stand(down) }
    };
    Geometry { shape, spacing, detector, poses: (0..3).map(&mut pose).collect() }
}

#[test]
fn every_kernel_applies_josephs_matrix_and_its_transpose() {
    for seed in 0..96 {
        let random = &mut generator(seed, "geometry", 0);
        let slices =
            [1, 1, random.random_range(2..50), 170, random.random_range(2..50), 20, 170, 40][seed as usize % 8];
        let shape = [slices, random.random_range(1..80), random.random_range(1..80)];
        let geometry = random_geometry(random, shape, [0.0, 0.0, 0.0, 0.0, 0.3, 1.0, 0.05, 0.9][seed as usize % 8]);
        geometry.validate().unwrap();
        let mut noise = |len: usize| (0..len).map(|_| random.random_range(-1f32..1.0)).collect::<Vec<_>>();
        let (x, y) = (noise(shape.iter().product()), noise(3 * geometry.detector[0] * geometry.detector[1]));
        let (mut pushed, mut pulled) = (vec![0.0; y.len()], vec![0.25; x.len()]);
        joseph(&geometry, |pixel, voxel, weight| {
            pushed[pixel] += weight * f64::from(x[voxel]);
            pulled[voxel] += weight * f64::from(y[pixel]);
        });
        for level in Level::available() {
            let mut projector: Box<dyn Linear<f32>> =
                if slices == 1 { Box::new(Fan::new(&geometry, level)) } else { Box::new(Cone::new(&geometry, level)) };
            let (mut forward, mut back) = (vec![f32::NAN; y.len()], vec![0.25; x.len()]);
            projector.forward(&x, &[0, 1, 2], &mut forward);
            projector.adjoint(&[0, 1, 2], &y, &mut back);
            for (name, ours, wanted) in [("forward", &forward, &pushed), ("back", &back, &pulled)] {
                let is_zero = wanted.iter().all(|&value| value == 0.0) && ours.iter().all(|&value| value == 0.0);
                let error = relative_error(ours, wanted);
                assert!(is_zero || error < 3e-5, "seed {seed}, {}, {name}: {error:e}", level.name());
            }
        }
    }
}

#[test]
fn projections_agree_with_exact_ellipsoid_integrals() {
    let cone = Scan { side: 64, views: 9, step_deg: 41.0, rows: 70, columns: 80, centre: 41.2, ..CONE };
    for (name, scan, tolerance) in [
        ("fan", Scan { axis_offset: 6.0, ..FAN }, 0.01),
        ("cone", Scan { axis_offset: 3.0, ..cone }, 0.025),
        ("tilted", Scan { detector_tilt_deg: 12.0, ..cone }, 0.025),
        ("helix", Scan { feed: 3.0, ..cone }, 0.025),
        ("laminography", Scan { axis_tilt_deg: 55.0, source_to_axis: 0.0, pixel_size: 1.0, ..cone }, 0.025),
        ("parallel, fine pixels", Scan { pixel_size: 0.8, ..PARALLEL }, 0.01),
    ] {
        let folder = scan.folder();
        folder.write_array("truth.npy", &scan.shape(), scan.truth());
        folder.succeed(1, &format!("simulate job.toml simulate.truth=truth.npy {}", scan.centred()));
        let error = relative_error(&folder.open("job.data.h5").values("data"), &scan.line_integrals());
        assert!(error < tolerance, "{name}: {error}");
        // The simulated file alone gives the geometry back, so the truth fits it exactly.
        folder
            .write("again.toml", "problem = { kind = 'ct', data = 'job.data.h5' }\nregulariser = []\nstop.passes = 0");
        folder.succeed(1, "run again.toml solution.initial=truth.npy solver.method=lbfgs");
        assert!(folder.open("again.result.h5").last("objective") < 1e-4, "{name}");
    }
}

#[test]
fn fan_projections_agree_with_astra() {
    let circle = "angles_deg = { start = 7, step = 31, count = 12 }\npixel_size = 1.7\nsource_to_axis = 100\nsource_to_detector = 160";
    for geometry in [circle.into(), format!("vectors = {:?}", fixture("fan_vectors.npy"))] {
        let folder = Folder::with_job(&format!(
            "solution.spacing = 1.0\nsimulate.truth = {:?}\n[problem]\nkind = 'ct'\nbeam = 'fan'\ndetector_shape = [80]\n{geometry}",
            fixture("fan_image.npy")
        ));
        folder.succeed(1, "simulate job.toml");
        let error = relative_error(&folder.open("job.data.h5").values("data"), &read(&fixture("fan_astra.npy")));
        assert!(error < 0.02, "{error}");
    }
}

#[test]
fn impossible_geometries_are_refused() {
    let folder = Scan { views: 4, ..CONE }.folder();
    for (overrides, phrase) in [
        ("problem.source_to_axis=20", "source is inside"),
        ("problem.source_to_detector=100", "cannot be less"),
        ("problem.beam=parallel", "needs beam"),
        ("problem.beam=fan problem.detector_tilt_deg=1", "use beam = \"cone\""),
        ("problem.axis_offset=nan", "finite"),
        ("problem.vectors=[[1,2],[3,4],[5,6],[7,8]]", "cannot be used with geometry vectors"),
        ("problem.rows=3 solution.shape=[8,8]", "needs (z, y, x)"),
        ("problem.centre=auto", "half a turn"),
    ] {
        folder.refuse(1, &format!("check job.toml {overrides}"), &[phrase]);
    }
    let helix = Scan { views: 4, feed: 1.0, ..CONE }.folder();
    helix.refuse(1, "run job.toml solver.method=fbp", &["circular"]);
    helix.refuse(1, "check job.toml problem.beam=fan", &["[6]"]);
    helix.write_array("vectors.npy", &[4, 12], vec![0.0; 48]);
    helix.refuse(1, "check job.toml", &["row 0"]);
}

#[test]
fn shipped_configs_reconstruct_their_phantoms() {
    for name in ["ct-fan", "ct-cone", "ct-laminography"] {
        let folder = Folder::with_job(
            &std::fs::read_to_string(crate::support::project(&format!("configs/{name}.toml"))).unwrap(),
        );
        folder.succeed(1, "check job.toml --derivatives parallel.threads=1");
        let errors = folder.solve(1, "stop.passes=6 parallel.threads=1").values("history/error");
        assert!(errors[errors.len() - 1] < 0.9 * errors[0], "{name}: {errors:?}");
    }
}
