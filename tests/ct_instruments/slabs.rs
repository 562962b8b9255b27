//! The slab split and memory.

use crate::exact::{CONE, Scan};
use crate::support::{Folder, rank_counts, relative_error};

const SMALL: Scan =
    Scan { side: 20, views: 24, step_deg: 15.0, rows: 23, columns: 26, centre: 12.9, source_to_axis: 40.0, ..CONE };
const SVRG: &str = "solver.method=ista solver.gradient=svrg regulariser.0.kind=tv regulariser.0.weight=1 stop.passes=4";

/// Every slice is compared by itself, so that a seam would show.
fn assert_alike(ours: &[f64], wanted: &[f64], case: &str) {
    let peak = wanted.iter().fold(0.0, |peak: f64, value| peak.max(value.abs()));
    let worst = ours.iter().zip(wanted).fold(0.0, |worst: f64, (a, b)| worst.max((a - b).abs()));
    assert!(ours.len() == wanted.len() && worst < 1e-3 * peak, "{case}: a voxel is off by {worst}");
}

#[test]
fn slabs_give_one_ranks_solution_for_every_beam() {
    let parallel = Scan { source_to_axis: 0.0, pixel_size: 1.0, ..SMALL };
    let prepared = "problem.stripe_width=1 problem.weighting=counts problem.flats=25 problem.air_columns=12:14 \
        problem.darks=-1 problem.centre=12.9 problem.paganin={delta_beta=9,energy_kev=20,distance_m=0.05,pixel_size_um=2}";
    for (name, scan, overrides) in [
        ("cone", SMALL, ""),
        ("cone, padded", SMALL, "problem.rows=5:20 solution.shape=[10,20,20]"),
        ("tilted", Scan { detector_tilt_deg: 5.0, ..SMALL }, "problem.centre=12.9"),
        ("helix", Scan { feed: 0.7, ..SMALL }, "parallel.split=slab"),
        ("fan stack", SMALL, "problem.beam=fan"),
        ("parallel, thick slices", parallel, "solution.shape=[9,20,20] solution.spacing=[2.5,1,1]"),
        ("parallel, prepared", parallel, prepared),
    ] {
        let (folder, overrides) = (scan.folder(), format!("{SVRG} {overrides}"));
        let alone = folder.solve(1, &overrides).solution();
        for &ranks in rank_counts(&[3]) {
            let result = folder.solve(ranks, &overrides);
            assert_eq!(result.setting("parallel.split").as_str(), Some("slab"), "{name}");
            assert_alike(&result.solution(), &alone, name);
        }
        for &ranks in rank_counts(if name.contains(',') { &[2] } else { &[] }) {
            assert_alike(&folder.solve(ranks, &format!("{overrides} parallel.split=data")).solution(), &alone, name);
        }
    }
}

#[test]
fn cone_slabs_work_under_every_solver() {
    let folder = SMALL.folder();
    for solver in
        ["fbp", "lbfgs", "fista solver.gradient=saga", "pdhg", "spdhg", "fista solver.preconditioner=sensitivity"]
    {
        let overrides = format!("stop.passes=4 solver.method={solver}");
        let alone = folder.solve(1, &overrides).solution();
        for &ranks in rank_counts(&[2]) {
            assert_alike(&folder.solve(ranks, &overrides).solution(), &alone, solver);
        }
    }
}

#[test]
fn a_cone_run_resumes_bit_for_bit_and_on_other_ranks() {
    let folder = SMALL.folder();
    let cuts = format!("{SVRG} problem.rows=3:21 problem.columns=1: solution={{}}");
    for &ranks in [&[1], rank_counts(&[2])].concat().iter() {
        let whole = folder.solve(ranks, &cuts).solution();
        drop(folder.solve(ranks, &format!("{cuts} stop.passes=2")));
        std::fs::copy(folder.path("job.result.h5"), folder.path("copy.h5")).unwrap();
        assert!(folder.succeed(ranks, &format!("run job.toml {cuts}")).stderr.contains("resuming"));
        assert_eq!(folder.open("job.result.h5").solution(), whole);
        folder.succeed(1, &format!("run job.toml {cuts} output.file=copy.h5"));
        assert!(relative_error(&folder.open("copy.h5").solution(), &whole) < 1e-4);
    }
}

#[test]
fn a_compact_tv_dual_gives_the_same_solution_on_slabs_and_resumes() {
    let (folder, long) = (SMALL.folder(), format!("{SVRG} stop.passes=60 stop.tolerance=0"));
    let [plain, unregularised] =
        ["", "regulariser.0.weight=0"].map(|more| folder.solve(1, &format!("{long} {more}")).solution());
    let compact = format!("{long} regulariser.0.compact=true");
    for &ranks in [&[1], rank_counts(&[3])].concat().iter() {
        let whole = folder.solve(ranks, &compact).solution();
        let (error, effect) = (relative_error(&whole, &plain), relative_error(&unregularised, &plain));
        assert!(error < 0.005 * effect, "{error} where TV does {effect}");
        drop(folder.solve(ranks, &format!("{compact} stop.passes=30")));
        folder.succeed(ranks, &format!("run job.toml {compact}"));
        assert_eq!(folder.open("job.result.h5").solution(), whole);
    }
}

/// The peak resident bytes of a command, from the last reading before it ends.
#[cfg(target_os = "linux")]
fn peak_bytes(mut command: std::process::Command) -> f64 {
    let (mut child, mut peak) = (command.stderr(std::process::Stdio::null()).spawn().unwrap(), 0.0);
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = line.map_or(peak, |line| 1024.0 * line.trim_end_matches("kB").trim().parse::<f64>().unwrap());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success());
    peak
}

#[test]
#[cfg(target_os = "linux")]
fn check_predicts_the_peak_memory() {
    let folder =
        Folder::with_job("parallel.threads = 1\n[problem]\nkind = 'ct'\ndata = 'data.npy'\nangles_deg = [0, 50, 100]");
    folder.write_array("data.npy", &[3, 40, 480], vec![1.0; 3 * 40 * 480]);
    for solver in ["solver.method=fbp", SVRG] {
        let arguments = format!("job.toml {solver} stop.passes=2 solution.padding=0");
        let report = folder.succeed(1, &format!("check {arguments}")).stdout;
        let predicted = 1e6 * report.split(" MB").next().unwrap().rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        let peak = peak_bytes(folder.command(1, &format!("run {arguments} --restart")));
        assert!((predicted / peak - 1.0).abs() < 0.15, "{solver}: {predicted} predicted, {peak} used");
    }
}

#[test]
fn threads_change_no_bit() {
    for scan in
        [Scan { side: 70, views: 12, step_deg: 30.0, rows: 80, columns: 90, centre: 44.0, ..CONE }, crate::exact::FAN]
    {
        let folder = scan.folder();
        let [one, three] = [1, 3].map(|threads| {
            folder.solve(1, &format!("stop.passes=1 {} parallel.threads={threads}", scan.centred())).solution()
        });
        assert_eq!(one, three);
    }
}

#[test]
fn a_job_too_large_for_the_node_is_refused_with_the_ranks_that_would_do() {
    if !cfg!(target_os = "linux") {
        return;
    }
    let folder = Folder::with_job(
        "solution = { shape = [4096, 16384, 16384], padding = 0 }\nsolver.method = 'lbfgs'\n\
         [problem]\nkind = 'ct'\ndata = 'data.npy'\nangles_deg = [0]",
    );
    folder.write_array("data.npy", &[1, 4096, 4], vec![1.0; 4 * 4096]);
    folder.refuse(1, "run job.toml", &["GB on this node", "would do"]);
    let simulated = "solution.shape=[4096,16384,16384] simulate.truth=1 problem={kind='ct',angles_deg=[0]}";
    folder.refuse(1, &format!("run job.toml {simulated}"), &["the data alone", "ranks would do"]);
    assert_eq!(folder.file_names(), ["data.npy", "job.toml"]);
}
