//! Simulated data against closed forms.

use std::f64::consts::{PI, TAU};

use num_complex::Complex64;

use crate::support::Folder;
use crate::{complex, complex_error};

const VELOCITY: f64 = 2000.0;

/// (-i / 4) H0^(2)(z) = K0(i z) / 2 pi, from the integral of exp(-s^2) / sqrt(s^2 + 2 i z) over s > 0.
fn green(z: Complex64) -> Complex64 {
    let (step, w) = (0.02, Complex64::I * z);
    let integral: Complex64 =
        (0..350).map(|i| (f64::from(i) + 0.5) * step).map(|s| step * (-s * s).exp() / (s * s + 2.0 * w).sqrt()).sum();
    (-w).exp() * integral / PI
}

/// Simulates one shot in a medium of 10 m cells. Returns the data at these receivers.
fn shoot(folder: &Folder, hertz: f64, source: [f64; 2], receivers: &[[f64; 2]], overrides: &str) -> Vec<Complex64> {
    let config = format!(
        "problem = {{ kind = 'seismic', frequencies_hz = [{hertz}], sources_m = [{source:?}], receivers_m = {receivers:?} }}
         simulate.truth = {VELOCITY}
         solution = {{ shape = [111, 111], spacing = 10.0 }}"
    );
    folder.write("job.toml", config);
    folder.succeed(1, &format!("simulate job.toml --overwrite parallel.threads=1 {overrides}"));
    complex(&folder.open("job.data.h5").values("data"))
}

/// A spiral of points from 1 to this many wavelengths away.
fn spiral([x, z]: [f64; 2], wavelength: f64, farthest: f64) -> Vec<[f64; 2]> {
    let point = |i: f64| (wavelength * (1.0 + (farthest - 1.0) * i / 299.0), (2.4 * i).sin_cos());
    (0..300).map(|i| point(i.into())).map(|(radius, (sine, cosine))| [x + radius * cosine, z + radius * sine]).collect()
}

fn exact(k: Complex64, [x, z]: [f64; 2], receivers: &[[f64; 2]]) -> Vec<Complex64> {
    receivers.iter().map(|place| green(k * (place[0] - x).hypot(place[1] - z))).collect()
}

#[test]
fn the_closed_form_matches_the_tables() {
    let (j0, y0) = (-0.245_935_764_451_348, 0.055_671_167_283_599);
    assert!((green(10.0.into()) - Complex64::new(0.0, -0.25) * Complex64::new(j0, -y0)).norm() < 1e-10);
}

#[test]
fn a_uniform_medium_gives_the_hankel_function() {
    let source = [553.7, 546.1];
    for (points, farthest, limit, overrides) in [
        (10.0, 5.0, 0.03, ""),
        (4.0, 3.0, 0.05, ""),
        (10.0, 5.0, 0.03, "problem.tuned_velocities=[1000,4000]"),
        (4.0, 3.0, 0.05, "problem.tuned_velocities=[2000,5000]"),
        (5.0, 3.0, 0.05, "solution.spacing=[5,10] solution.shape=[221,111]"),
    ] {
        let (wavelength, receivers) = (10.0 * points, spiral(source, 10.0 * points, farthest));
        let data = shoot(&Folder::default(), VELOCITY / wavelength, source, &receivers, overrides);
        let exact = exact((TAU / wavelength).into(), source, &receivers);
        let worst = data.iter().zip(&exact).map(|(a, b)| (a / b - 1.0).norm()).fold(0.0, f64::max);
        let error = complex_error(&data, &exact);
        println!("{points} points a wavelength {overrides}: {error:.4}, worst receiver {worst:.4}");
        assert!(error < limit, "{points} points {overrides}: {error}");
    }
}

#[test]
fn attenuation_makes_the_wavenumber_complex() {
    let (source, receivers) = ([553.7, 546.1], spiral([553.7, 546.1], 100.0, 5.0));
    let data = shoot(&Folder::default(), 20.0, source, &receivers, "problem.quality_factor=15 problem.density=2200");
    let error = complex_error(&data, &exact(TAU / 100.0 * Complex64::new(1.0, -0.5 / 15.0), source, &receivers));
    assert!(error < 0.01, "{error}");
}

/// The direct wave, and `reflection` times that of the source's mirror image in the plane at `depth`.
fn with_image(source: [f64; 2], receivers: &[[f64; 2]], depth: f64, reflection: f64) -> Vec<Complex64> {
    let [direct, image] =
        [source, [source[0], 2.0 * depth - source[1]]].map(|from| exact((TAU / 100.0).into(), from, receivers));
    direct.iter().zip(image).map(|(direct, image)| direct + reflection * image).collect()
}

#[test]
fn a_free_surface_gives_a_ghost() {
    let receivers: Vec<_> = (0..60).map(f64::from).map(|i| [400.0 + 6.1 * i, 3.0 + 4.3 * i]).collect();
    let data = shoot(&Folder::default(), 20.0, [283.0, 13.0], &receivers, "problem.free_surface=true");
    let error = complex_error(&data, &with_image([283.0, 13.0], &receivers, 0.0, -1.0));
    assert!(error < 0.01, "{error}");
}

/// With one velocity, a step in density reflects (rho2 - rho1) / (rho2 + rho1) at every angle.
#[test]
fn a_step_in_density_reflects() {
    let folder = Folder::default();
    folder.write_array(
        "density.npy",
        &[111, 111],
        (0..111 * 111).map(|i| if i / 111 < 60 { 1000.0 } else { 2500.0 }).collect(),
    );
    let receivers: Vec<_> = (0..60).map(f64::from).map(|i| [420.0 + 6.1 * i, 300.0 + 4.0 * i]).collect();
    let data = shoot(&folder, 20.0, [283.0, 471.0], &receivers, "problem.density=density.npy");
    let error = complex_error(&data, &with_image([283.0, 471.0], &receivers, 595.0, 1500.0 / 3500.0));
    assert!(error < 0.04, "{error}");
}

#[test]
fn every_instruction_set_gives_the_same_inversion() {
    let folder = Folder::with_job(crate::SMALL);
    let run = |level: &resolvent::simd::Level| {
        let output = folder
            .command(1, "run job.toml --restart stop.passes=3")
            .env("RESOLVENT_SIMD", level.name())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        folder.open("job.result.h5").solution()
    };
    let solutions: Vec<_> = resolvent::simd::Level::available().iter().map(run).collect();
    assert!(solutions.iter().all(|solution| crate::support::relative_error(solution, &solutions[0]) < 1e-5));
}
