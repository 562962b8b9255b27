//! FBP, FDK and the centre, on exact line integrals.

use crate::exact::{CONE, FAN, PARALLEL, Scan};
use crate::support::relative_error;

const OFFSET: Scan = Scan { columns: 70, centre: 9.4, ..FAN };

/// Each case is a scan, and the error that sampling leaves.
fn cases() -> Vec<(&'static str, Scan, f64)> {
    vec![
        ("parallel", PARALLEL, 0.05),
        ("parallel, fine pixels", Scan { pixel_size: 0.6, columns: 170, centre: 81.2, ..PARALLEL }, 0.05),
        ("parallel, offset", Scan { source_to_axis: 0.0, pixel_size: 1.0, centre: 58.7, ..OFFSET }, 0.05),
        ("fan", FAN, 0.05),
        ("fan, axis moved", Scan { axis_offset: 15.0, ..FAN }, 0.05),
        ("fan, short", Scan { views: 148, ..FAN }, 0.06),
        ("fan, short and backward", Scan { views: 180, step_deg: -1.5, ..FAN }, 0.06),
        ("fan, past a turn", Scan { views: 280, ..FAN }, 0.05),
        ("fan, offset", OFFSET, 0.06),
        ("cone", CONE, 0.1),
        ("cone, short", Scan { views: 68, step_deg: 3.0, ..CONE }, 0.11),
        ("cone, tilted", Scan { detector_tilt_deg: 2.0, ..CONE }, 0.1),
    ]
}

#[test]
fn filtered_back_projection_recovers_the_phantom() {
    for (name, scan, tolerance) in cases() {
        let (truth, solution) =
            (scan.truth(), scan.folder().solve(1, &format!("solver.method=fbp {}", scan.centred())).solution());
        let error = relative_error(&solution, &truth);
        let level = solution.iter().zip(&truth).filter(|pair| *pair.1 == 1.0).map(|pair| pair.0 - 1.0).sum::<f64>()
            / truth.iter().filter(|&&value| value == 1.0).count() as f64;
        assert!(error < tolerance && level.abs() < 0.02, "{name}: error {error}, level off by {level}");
    }
}

#[test]
fn the_centre_is_found() {
    for (name, scan, _) in cases() {
        let found = scan.folder().solve(1, "solver.method=fbp").setting("problem.centre").as_float().unwrap();
        assert!((found - scan.centre).abs() < 0.2, "{name}: {found}, not {}", scan.centre);
    }
}

#[test]
fn an_offset_scan_gets_a_grid_for_both_halves() {
    let folder = OFFSET.folder();
    let result = folder.solve(1, "solver.method=fbp solution={} problem.centre=9.5");
    assert_eq!(result.array("solution").shape(), [120, 120]);
    assert_eq!(result.setting("solution.padding").as_integer(), Some(0));
}

#[test]
fn a_sample_wider_than_the_detector_is_padded() {
    let scan = Scan { columns: 56, centre: 27.5, views: 120, step_deg: 1.5, ..PARALLEL };
    let (folder, truth) = (scan.folder(), scan.truth());
    let error = |overrides: &str| {
        let solution = folder
            .solve(1, &format!("solution.shape=[56,56] stop.passes=30 {} {overrides}", scan.centred()))
            .solution();
        let seen = (0..56 * 56).filter(|i| ((i / 56) as f64 - 27.5).hypot((i % 56) as f64 - 27.5) < 27.0);
        let (ours, wanted): (Vec<_>, Vec<_>) =
            seen.map(|i| (solution[i], truth[(i / 56 + 20) * 96 + i % 56 + 20])).unzip();
        relative_error(&ours, &wanted)
    };
    let (padded, bare) = (error(""), error("solution.padding=0"));
    assert!(padded < 0.1 && padded < 0.5 * bare, "{padded} against {bare}");
}

#[test]
fn rows_of_a_cone_beam_give_their_own_slices_with_the_sample_past_both_ends() {
    // Rows 25 to 34 are 8 rows, or 7.2 voxels, above the source.
    let (folder, truth) = (CONE.folder(), CONE.truth());
    let error = |overrides: &str| {
        let common = "problem.rows=25:35 solution.shape=[8,40,40] stop.passes=20";
        let result = folder.solve(1, &format!("{common} {} {overrides}", CONE.centred()));
        let wanted: Vec<_> = (23 * 1600..31 * 1600).map(|i| 0.8 * truth[i] + 0.2 * truth[i + 1600]).collect();
        relative_error(&result.solution(), &wanted)
    };
    let (padded, bare) = (error(""), error("problem.axial_padding=0"));
    assert!(padded < 0.1 && padded < 0.5 * bare, "{padded} against {bare}");
}
