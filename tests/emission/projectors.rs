//! The projectors against STIR, closed forms and their own transposes.

use std::path::Path;

use rand::RngExt;
use resolvent::config::Config;
use resolvent::formats::interfile::Modality;
use resolvent::physics::emission::{Operator, Sampling, Volume};
use resolvent::physics::{Linear, pet, spect};
use resolvent::random::generator;
use resolvent::simd::Level;

use crate::support::{Folder, data, relative_error};
use crate::{fixture, image, job, projections, simulate, total};

/// The entries whose index on an axis of this length and stride is in a range.
fn part(values: &[f64], (len, stride): (usize, usize), range: std::ops::Range<usize>) -> Vec<f64> {
    values.iter().enumerate().filter(|(i, _)| range.contains(&(i / stride % len))).map(|(_, &value)| value).collect()
}

/// STIR 6.3 applies a SPECT attenuation map mirrored in x, so it is compared through the mirror.
fn mirrored(path: &str) -> String {
    format!("problem.attenuation={{file=\"{path}\",slice=\":,:,::-1\"}}")
}

#[track_caller]
fn assert_near(what: &str, ours: &[f64], theirs: &[f64], tolerance: f64) {
    let error = relative_error(ours, theirs);
    println!("{what}: {:.2} %", 100.0 * error);
    assert!(error < tolerance, "{what} is off by {error}");
}

#[test]
fn pet_agrees_with_stirs_line_integrals_time_bins_and_survival() {
    let Some(stir) = data("pet/simulated") else { return };
    let (folder, file) = (job("pet"), |name: &str| stir.join(name).display().to_string());
    let project = |name: &str, more: &str| {
        simulate(&folder, &format!("problem.template={} simulate.truth={} {more}", file(name), file("emission.hv")))
    };
    let (ours, theirs) = (project("line_integrals.hs", ""), projections(file("line_integrals.hs")));
    for planes in [0..1, 1..3, 3..6, 6..10, 10..13, 13..15, 15..16] {
        let [ours, theirs] = [&ours, &theirs].map(|values| part(values, (16, 81), planes.clone()));
        assert_near(&format!("planes {planes:?}"), &ours, &theirs, if planes.len() == 4 { 0.01 } else { 0.04 });
    }
    let (timed, theirs) = (project("tof_line_integrals.hs", ""), projections(file("tof_line_integrals.hs")));
    for bin in 0..7 {
        let [ours, theirs] = [&timed, &theirs].map(|values| part(values, (7, 16 * 81), bin..bin + 1));
        assert_near(&format!("time bin {bin}"), &ours, &theirs, 0.04);
    }
    let attenuated = project("line_integrals.hs", &format!("problem.attenuation={}", file("attenuation.hv")));
    let expected: Vec<_> =
        ours.iter().zip(projections(file("survival.hs"))).map(|(line, survival)| line * survival).collect();
    assert_near("attenuated", &attenuated, &expected, 0.04);
}

#[test]
fn span_mashing_arc_correction_and_even_sizes_agree_with_stir() {
    let ours = simulate(
        &job("pet"),
        &format!("problem.template={} simulate.truth={}", fixture("pet.hs"), fixture("blobs.hv")),
    );
    let theirs = projections(fixture("pet.hs"));
    assert_near("direct", &part(&ours, (21, 30), 6..15), &part(&theirs, (21, 30), 6..15), 0.01);
    // STIR gives a compressed oblique line to the nearest of these thick planes, where we interpolate.
    assert_near("all", &ours, &theirs, 0.05);
}

#[test]
fn spect_agrees_with_stirs_views() {
    let Some(stir) = data("pet/simulated") else { return };
    let (folder, file) = (job("spect"), |name: &str| stir.join(name).display().to_string());
    let model =
        format!("{} problem.collimator={{sigma_mm=1.466,slope=0.0163}}", mirrored(&file("spect_attenuation.hv")));
    for (name, model, tolerance) in
        [("spect_ideal.hs", "", 0.002), ("spect_blurred_attenuated.hs", model.as_str(), 0.02)]
    {
        let ours = simulate(
            &folder,
            &format!("problem.template={} simulate.truth={} {model}", file(name), file("spect_emission.hv")),
        );
        assert_near(name, &ours, &projections(file(name)), tolerance);
    }
}

#[test]
fn an_anticlockwise_non_circular_orbit_agrees_with_stir() {
    let model = format!("{} problem.collimator={{sigma_mm=1.466,slope=0.03}}", mirrored(&fixture("mu.hv")));
    let ours = simulate(
        &job("spect"),
        &format!("problem.template={} simulate.truth={} {model}", fixture("spect.hs"), fixture("blobs.hv")),
    );
    assert_near("views", &ours, &projections(fixture("spect.hs")), 0.02);
}

#[test]
fn a_point_is_dimmed_by_the_tissue_toward_the_camera_and_blurred_by_its_distance() {
    let folder = job("spect");
    let volume = |value: &dyn Fn(usize, usize, usize) -> f64| {
        (0..21 * 41 * 41).map(|i| value(i / 1681, i / 41 % 41, i % 41)).collect()
    };
    folder.write_array("point.npy", &[21, 41, 41], volume(&|z, y, x| f64::from((z, y, x) == (10, 14, 24))));
    // 40 mm of tissue at high x, where the camera stands in the second view.
    folder.write_array("slab.npy", &[21, 41, 41], volume(&|_, _, x| if (28..38).contains(&x) { 0.2 } else { 0.0 }));
    let views = simulate(
        &folder,
        "simulate.truth=point.npy problem.attenuation=slab.npy problem.collimator={sigma_mm=2,slope=0.03} \
         problem.camera={views=4,rows=21,bins=41,pixel_mm=4,radius_mm=[150,170,190,210]}",
    );
    let expected = [
        (1.0, 150.0 - 24.0, 24.0),
        ((-0.8f64).exp(), 170.0 - 16.0, 14.0),
        (1.0, 190.0 + 24.0, 16.0),
        (1.0, 210.0 + 16.0, 26.0),
    ];
    for (view, (survival, distance, bin)) in views.chunks(21 * 41).zip(expected) {
        let moment = |of: &dyn Fn(usize) -> f64| {
            view.iter().enumerate().map(|(i, value)| value * of(i)).sum::<f64>() / total(view)
        };
        let variance: f64 = ((2.0 + 0.03 * distance) / 4.0f64).powi(2);
        assert!((total(view) / survival - 1.0).abs() < 2e-3, "{} against {survival}", total(view));
        assert!((moment(&|i| (i % 41) as f64) - bin).abs() < 1e-3);
        assert!((moment(&|i| ((i % 41) as f64 - bin).powi(2)) / variance - 1.0).abs() < 0.01);
        assert!((moment(&|i| ((i / 41) as f64 - 10.0).powi(2)) / variance - 1.0).abs() < 0.01);
    }
}

#[test]
fn a_flat_gaussian_gives_its_closed_form_with_resolution_offset_and_time_bins() {
    let folder = Folder::with_job(
        r#"simulate.truth = "blob.npy"
           solution.spacing = [1.5, 2.0]
           [problem]
           kind = "pet"
           length_unit = "mm"
           offset_mm = [0, -6, 10]
           resolution_fwhm_mm = 14.129
           rays_per_bin = 1
           scanner = { rings = 1, views = 8, detectors_per_ring = 16, bins = 31, arc_corrected_bin_mm = 4, tof_bins = 41, tof_bin_ps = 40, tof_fwhm_ps = 200 }"#,
    );
    let blob = |i: usize| {
        (-((1.5 * ((i / 81) as f64 - 50.0)).powi(2) + (2.0 * ((i % 81) as f64 - 40.0)).powi(2)) / 128.0).exp()
    };
    folder.write_array("blob.npy", &[101, 81], (0..101 * 81).map(blob).collect());
    // Variances in mm^2 add: the blob's 64 and the resolution's 36; along a line also the timing's and a bin's.
    let (bin_mm, across) = (40.0 * 0.149_896, 100.0);
    let along = across + (200.0 * 0.149_896 / 2.354_82f64).powi(2) + bin_mm * bin_mm / 12.0;
    let normal = |apart: f64, variance: f64| {
        (-apart * apart / (2.0 * variance)).exp() / (std::f64::consts::TAU * variance).sqrt()
    };
    let expected = |i: usize| {
        let (sin, cos) = (std::f64::consts::PI * (i / (41 * 31)) as f64 / 8.0).sin_cos();
        let (s, a) = (4.0 * ((i % 31) as f64 - 15.0), bin_mm * ((i / 31 % 41) as f64 - 20.0));
        std::f64::consts::TAU
            * 64.0
            * bin_mm
            * normal(s - (10.0 * cos - 6.0 * sin), across)
            * normal(a - (10.0 * sin + 6.0 * cos), along)
    };
    assert_near("blob", &simulate(&folder, ""), &(0..8 * 41 * 31).map(expected).collect::<Vec<_>>(), 0.005);
}

#[test]
fn the_mean_is_m_times_the_projection_and_additive_plus_background() {
    let folder = job("pet");
    let base =
        format!("problem.scanner={{rings=2,detectors_per_ring=64,tof_bins=3}} simulate.truth={}", fixture("blobs.hv"));
    let plain = simulate(&folder, &base);
    let factors: Vec<_> = (0..32 * 4 * 25).map(|i| f64::from(i % 7) / 4.0).collect();
    folder.write_array("m.npy", &[32, 4, 25], factors.clone());
    let mean =
        simulate(&folder, &format!("{base} problem.multiplicative=m.npy problem.additive=3 problem.background=0.5"));
    let expected: Vec<_> =
        plain.iter().enumerate().map(|(i, line)| factors[i / 300 * 100 + i % 100] * (line + 3.0) + 0.5).collect();
    assert_near("mean", &mean, &expected, 1e-6);
    assert!(total(&plain) > total(&image(fixture("blobs.hv"))));
}

/// An operator of a random geometry, with its numbers of voxels, views and bins in a view.
fn random_operator(seed: u64, level: Level) -> (Operator, [usize; 3]) {
    let mut random = generator(seed, "geometry", 0);
    let mut size = |most: usize| random.random_range(1..=most);
    let (shape, views, bins, rows) = ([size(40), size(20), size(20)], size(7), size(24), size(20));
    let spacing = [size(3), size(9), size(9)].map(|mm| 2.0 * mm as f64);
    let (offset, sampling) =
        ([size(3), size(30), size(30)].map(|mm| mm as f64 - 1.0), Sampling { rays: size(2), unit_mm: 1.0 });
    let text = format!(
        "[problem]\nscanner = {{ rings = {rows}, views = {views}, bins = {bins}, detectors_per_ring = 56, radius_mm = 90, span = {}, tof_bins = {} }}\n\
         camera = {{ views = {views}, rows = {rows}, bins = {bins}, pixel_mm = [3, 5], radius_mm = 60 }}",
        size(4),
        2 * size(3) - 1
    );
    let (config, voxels) = (Config::parse(&text, Path::new("random"), &[]).unwrap(), shape.iter().product::<usize>());
    let volume = Volume::new(Modality::Pet, shape, spacing, offset);
    let (mut operator, len) = if seed.is_multiple_of(3) {
        let map: Vec<_> = (0..voxels).map(|i| (i % 5) as f32 / 20.0).collect();
        let (camera, collimator) =
            (spect::camera::read(&config).unwrap(), spect::Collimator { sigma_mm: 1.0, slope: 0.03 });
        (Operator::new(spect::Projector::new(&camera, &volume, sampling, collimator, Some(&map), level)), rows * bins)
    } else {
        let scanner = pet::scanner::read(&config).unwrap();
        let len = scanner.time_of_flight.map_or(1, |timing| timing.bins) * scanner.planes() * bins;
        (Operator::new(pet::Projector::new(&scanner, &volume, sampling, level)), len)
    };
    operator.blur = seed.is_multiple_of(2).then_some([0.5, 0.7, 1.0]);
    (operator, [voxels, views, len])
}

#[test]
fn random_geometries_are_matched_not_negative_and_the_same_at_every_vector_width() {
    for seed in 0..120 {
        let mut first = None;
        for level in Level::available() {
            let (mut operator, [voxels, views, len]) = random_operator(seed, level);
            let mut random = generator(seed, "values", 0);
            let [x, y] =
                [voxels, views * len].map(|len| (0..len).map(|_| random.random::<f32>().powi(8)).collect::<Vec<_>>());
            let (views, mut projected, mut back) = ((0..views).collect::<Vec<_>>(), y.clone(), vec![0.0; voxels]);
            operator.forward(&x, &views, &mut projected);
            (0..2).for_each(|_| operator.adjoint(&views, &y, &mut back));
            let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
            let (there, here) = (dot(&projected, &y), dot(&x, &back) / 2.0);
            assert!((there - here).abs() <= 1e-5 * there, "seed {seed}, {}: {there} against {here}", level.name());
            assert!(projected.iter().chain(&back).all(|&value| value >= 0.0), "seed {seed}");
            let first = first.get_or_insert(projected.clone());
            assert!(*first == projected || relative_error(&projected, first) < 1e-4, "seed {seed}, {}", level.name());
        }
    }
}
