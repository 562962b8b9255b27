//! Bad input gets one message that names its cause.

use crate::SMALL;
use crate::support::{Folder, rank_counts};

#[test]
fn bad_settings_are_refused() {
    let folder = Folder::with_job(SMALL);
    folder.write_array("kilometres.npy", &[21, 41], vec![2.5; 21 * 41]);
    folder.write_array("sideways.npy", &[41, 21], vec![2500.0; 21 * 41]);
    folder.write_array("weights.npy", &[18, 40], (0..18 * 40).map(f64::from).collect());
    folder.write_array("data.npy", &[2, 18, 39], vec![1.0; 4 * 18 * 39]);
    for (options, phrases) in [
        ("problem.sources_m=[[100,20],[1700,20]]", &["source 1 at x = 1700 m", "outside the grid"][..]),
        ("problem.receivers_m.z=-3", &["receiver 0", "outside the grid"]),
        ("problem.sources_m=[1,2,3]", &["rows of x and z"]),
        ("problem.free_surface=true problem.sources_m.z=0", &["on the free surface"]),
        ("solution.initial=kilometres.npy", &["solution.initial", "km/s"]),
        ("simulate.truth=kilometres.npy", &["simulate.truth", "km/s"]),
        ("solution.upper=4.7", &["solution.upper", "km/s"]),
        ("solution.initial=sideways.npy", &["transpose"]),
        ("solution.initial=-1500", &["must be positive"]),
        ("problem.frequencies_hz=[3,14]", &["too coarse for 14 Hz", "2.7 points"]),
        ("problem.frequencies_hz=[0]", &["positive"]),
        ("problem.frequencies_hz=[[3],[]]", &["empty"]),
        ("solution.shape=[100000,100000]", &["past the limit"]),
        ("problem.min_offset_m=5000", &["no trace is left"]),
        ("problem.quality_factor=0.02", &["not 1 / Q"]),
        ("problem.data=data.npy", &["[2, 18, 39]", "40 receivers"]),
        ("problem.data=weights.npy", &["complex array"]),
        ("parallel.split=slab", &["only the data"]),
        ("problem.mixing=gaussian loss.kind=huber", &["biased", "huber"]),
        ("problem.mixing=gaussian problem.max_offset_m=500", &["biased", "receivers differ"]),
        ("problem.mixing=gaussian problem.trace_weights=weights.npy", &["biased", "weights differ"]),
        ("problem.mixing=gaussian problem.source=estimate", &["biased", "estimated"]),
        ("problem.mixing=gaussian solver.gradient=svrg", &["growing-batch"]),
    ] {
        folder.refuse(1, &format!("run job.toml {options}"), phrases);
    }
    for &ranks in rank_counts(&[2]) {
        folder.refuse(
            ranks,
            "run job.toml problem.mixing=gaussian problem.trace_weights=weights.npy",
            &["weights differ"],
        );
    }
}
