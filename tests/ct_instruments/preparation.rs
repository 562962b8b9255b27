//! Cropping, binning, flux, stripes, phase retrieval and weights.

use std::f64::consts::PI;

use crate::exact::{CONE, FAN, PARALLEL, Scan};
use crate::support::{Folder, relative_error};

const FBP: &str = "solver.method=fbp problem.centre=58.3";

/// Replaces a folder's data by what a rule makes of each line integral, its view and its column.
fn rewrite(folder: &Folder, scan: &Scan, rule: impl Fn(f64, usize, usize) -> f64) {
    let values = scan.line_integrals().into_iter().enumerate();
    let values = values.map(|(i, line)| rule(line, i / (scan.rows * scan.columns), i % scan.columns));
    folder.write_array("data.npy", &scan.data_shape(), values.collect());
}

#[test]
fn cropping_and_binning_keep_the_geometry() {
    let fine = Scan { rows: 92, columns: 110, pixel_size: 0.9, centre: 57.2, views: 144, step_deg: 2.5, ..CONE };
    let (folder, cuts) = (fine.folder(), "problem.bin=2 problem.columns=5:108 problem.rows=2:91 problem.views=1::2");
    let result = folder.solve(1, &format!("solver.method=fbp {cuts}"));
    assert!(relative_error(&result.solution(), &fine.truth()) < 0.11);
    assert!((result.setting("problem.centre").as_float().unwrap() - 57.2).abs() < 0.3);

    let helix = Scan { feed: 0.5, views: 12, step_deg: 31.0, ..fine };
    let folder = helix.folder();
    folder.write_array("truth.npy", &helix.shape(), helix.truth());
    let misfit = |initial: &str| {
        folder
            .solve(1, &format!("{cuts} solution.initial={initial} stop.passes=0 solver.method=lbfgs"))
            .last("objective")
    };
    assert!(misfit("truth.npy") < 0.02f64.powi(2) * misfit("0"));
    for (cut, phrase) in
        [("rows=90:99", "outside"), ("columns=::2", "no step"), ("bin=0", "from 1"), ("stripe_width=99", "half")]
    {
        folder.refuse(1, &format!("check job.toml problem.{cut}"), &[phrase]);
    }
}

#[test]
fn air_columns_remove_a_flickering_flux() {
    let (folder, lines) = (PARALLEL.folder(), PARALLEL.line_integrals());
    rewrite(&folder, &PARALLEL, |line, view, _| 900.0 * (1.0 + 0.3 * (view as f64 / 9.0).sin()) * (-0.02 * line).exp());
    // At zero, the objective is half the prepared data's sum of squares.
    let clean: f64 = lines.iter().map(|line| (0.02 * line).powi(2) / 2.0).sum();
    let at_zero = "solver.method=lbfgs solution.initial=0 stop.passes=0";
    let error = |keys: &str| (folder.solve(1, &format!("{at_zero} {keys}")).last("objective") / clean - 1.0).abs();
    assert!(error("problem.flats=900") > 0.01);
    assert!(error("problem.flats=900 problem.air_columns=0:6,106:") < 1e-5);
    assert!(error("problem.air_columns=0:6") < 1e-5);
}

#[test]
fn stripes_are_removed() {
    let folder = FAN.folder();
    let clean = folder.solve(1, FBP).solution();
    rewrite(&folder, &FAN, |line, _, column| if [40, 51, 52, 70].contains(&column) { 1.1 * line + 2.0 } else { line });
    let error = |keys: &str| relative_error(&folder.solve(1, &format!("{FBP} {keys}")).solution(), &clean);
    let (ringed, filtered) = (error(""), error("problem.stripe_width=2"));
    assert!(filtered < 0.25 * ringed, "{filtered} against {ringed}");
}

#[test]
fn paganin_undoes_the_transport_of_intensity() {
    // l^2 = wavelength distance (delta / beta) / 4 pi, in pixels of 2 um.
    let (scan, squared) = (
        Scan { source_to_axis: 0.0, pixel_size: 1.0, step_deg: 2.5, ..CONE },
        0.0619921e-9 * 0.05 * 50.0 / (4.0 * PI) / 4e-12,
    );
    let (folder, fbp) = (scan.folder(), "solver.method=fbp problem.centre=25.7 problem.flats=1 solution.padding=0");
    let passed: Vec<_> = scan.line_integrals().iter().map(|line| (-0.002 * line).exp()).collect();
    folder.write_array("data.npy", &scan.data_shape(), passed.clone());
    let part = "problem.rows=20:22 solution.shape=[2,40,40]";
    let clean = [folder.solve(1, fbp).solution(), folder.solve(1, &format!("{fbp} {part}")).solution()];
    // The frames' edges are in air, so their neighbours in memory will do.
    let at = |i: usize| passed.get(i).copied().unwrap_or(1.0);
    let laplacian = |i: usize| at(i + 1) + at(i.wrapping_sub(1)) + at(i + 50) + at(i.wrapping_sub(50)) - 4.0 * at(i);
    folder.write_array(
        "data.npy",
        &scan.data_shape(),
        (0..passed.len()).map(|i| at(i) - squared * laplacian(i)).collect(),
    );
    let retrieval = "problem.paganin={delta_beta=50,energy_kev=20,distance_m=0.05,pixel_size_um=2}";
    assert!(relative_error(&folder.solve(1, fbp).solution(), &clean[0]) > 0.3);
    for (rows, clean) in ["", part].into_iter().zip(clean) {
        let error = relative_error(&folder.solve(1, &format!("{fbp} {retrieval} {rows}")).solution(), &clean);
        assert!(error < 1e-3, "{error}");
    }
}

#[test]
fn weights_are_the_counts_over_the_mean_flat() {
    let folder = Folder::with_job(
        "stop.passes = 0\nsolver.method = 'lbfgs'\nsolution.initial = 0\n[problem]\nkind = 'ct'\nangles_deg = [0, 60]\n\
         data = [[110, 60, 10], [35, 210, 40]]\nflats = [110, 210, 310]\ndarks = 10\nweighting = 'counts'",
    );
    let terms = [(100.0, 100.0), (50.0, 200.0), (25.0, 100.0), (200.0, 200.0), (30.0, 300.0)];
    let wanted: f64 =
        terms.iter().map(|(count, open): &(f64, f64)| count / 200.0 * (open / count).ln().powi(2) / 2.0).sum();
    assert!((folder.solve(1, "").last("objective") / wanted - 1.0).abs() < 1e-5);
}
