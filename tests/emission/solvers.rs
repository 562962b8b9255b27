//! MLEM's guarantees, the solvers' speeds, ranks and resumes.

use crate::challenge::Challenge;
use crate::support::{Folder, project, rank_counts, relative_error};
use crate::{simulate, total};

const SLICE: &str = r#"simulate = { truth = "thorax", counts = 3e5 }
    solution = { shape = [48, 48], spacing = 8 }
    parallel.threads = 1
    stop.tolerance = 0
    problem = { kind = "pet", attenuation = "thorax", scanner = { rings = 1, detectors_per_ring = 256, bins = 65, arc_corrected_bin_mm = 6 } }"#;

const MLEM: &str = "solver.method=osem subsets.count=1";

#[test]
fn mlem_never_lowers_the_likelihood_and_keeps_the_counts() {
    let folder = Folder::with_job(SLICE);
    for background in ["problem.background=3", ""] {
        let result = folder
            .solve(1, &format!("{MLEM} {background} stop.passes=25 output.history_every=1 output.export=[\"x.npy\"]"));
        let objective = result.values("history/objective");
        assert!(objective.len() == 26 && objective.windows(2).all(|pair| pair[1] < pair[0]), "{objective:?}");
    }
    let counts = total(&simulate(&folder, ""));
    folder.write("job.toml", SLICE.replace("\"thorax\", counts = 3e5", "\"x.npy\""));
    assert!((total(&simulate(&folder, "")) / counts - 1.0).abs() < 1e-5);
}

#[test]
fn dead_bins_do_no_harm_and_tiny_values_are_kept() {
    let folder = Folder::with_job(&SLICE.replace(", counts = 3e5", ""));
    folder.write_array("m.npy", &[128, 1, 65], (0..128 * 65).map(|i| f64::from(i % 11 != 0)).collect());
    for solver in [MLEM, "regulariser=[]"] {
        let [usual, tiny] = [1.0, 1e-15].map(|scale| {
            let result = folder
                .solve(1, &format!("{solver} problem.efficiency=m.npy simulate.truth_scale={scale:e} stop.passes=30"));
            assert!(result.last("error") < 0.12, "{solver}: {}", result.last("error"));
            result.solution().iter().map(|value| value / scale).collect::<Vec<_>>()
        });
        assert!(relative_error(&tiny, &usual) < 1e-3, "{solver}");
    }
}

#[test]
fn voxels_leave_zero_and_reach_the_optimum_of_lbfgs() {
    let folder = Folder::with_job(SLICE);
    let prior = "problem.background=5 regulariser=[{kind=\"relative-difference\",weight=2,epsilon=0.01}]";
    let optimum = folder.solve(1, &format!("{prior} solver.method=lbfgs stop.passes=200")).solution();
    let holed = optimum.iter().enumerate().map(|(i, &x)| if (20..28).contains(&(i / 48)) { 0.0 } else { x });
    folder.write_array("holed.npy", &[48, 48], holed.collect());
    for solver in ["stop.passes=20", "solver.preconditioner=petric stop.passes=30"] {
        let start = if solver.contains("petric") { "osem" } else { "holed.npy" };
        let error = relative_error(
            &folder.solve(1, &format!("{prior} {solver} solution.initial={start}")).solution(),
            &optimum,
        );
        assert!(error < 3e-3, "{solver}: {error}");
    }
}

#[test]
fn stochastic_solvers_reach_fistas_optimum_with_tv_in_far_fewer_passes() {
    let folder = Folder::with_job(SLICE);
    let tv = "problem.background=5 regulariser=[{kind=\"tv\",weight=0.6}] subsets.count=64 output.metrics=[]";
    let fista = folder.solve(1, &format!("{tv} solver.method=fista stop.passes=600 output.history_every=5"));
    let objective = fista.values("history/objective");
    let goal = fista.last("objective") + 1e-3 * (objective[0] - fista.last("objective"));
    let needed = fista.values("history/passes")[objective.iter().position(|&value| value < goal).unwrap()];
    for solver in ["method=spdhg", "gradient=svrg", "gradient=saga", "gradient=sag", "gradient=lsvrg"] {
        let result =
            folder.solve(1, &format!("{tv} solver.{solver} stop.below.objective={goal} output.history_every=1"));
        let error = relative_error(&result.solution(), &fista.solution());
        println!("{solver}: {:.0} passes against {needed}, {error:.4} from its image", result.last("passes"));
        assert!(
            3.0 * result.last("passes") < needed && error < 0.03,
            "{solver}: {} against {needed}",
            result.last("passes")
        );
    }
}

#[test]
fn the_default_beats_the_petric_baseline() {
    let challenge = Challenge::new(1e7, 0);
    let ours = challenge.passes("", 10).unwrap();
    assert_eq!(challenge.passes("solver.preconditioner=petric", 2 * ours as usize - 1), None, "against {ours}");
}

#[test]
fn ranks_and_threads_agree_and_a_resume_gives_the_same_bits() {
    let small = "solution.shape=[7,24,24] solution.spacing=12 stop.tolerance=0";
    let scans = [
        ("pet", "problem.scanner={rings=4,detectors_per_ring=48,tof_bins=3}"),
        ("spect", "problem.camera={views=21,rows=7,bins=24,pixel_mm=12}"),
    ];
    for (kind, scan) in scans {
        let folder = Folder::with_job(&std::fs::read_to_string(project(&format!("configs/{kind}.toml"))).unwrap());
        for solver in ["", "solver.method=osem", "solver.preconditioner=petric regulariser=[]"] {
            let job = format!("{small} {scan} {solver} parallel.threads=1");
            let whole = folder.solve(1, &format!("{job} stop.passes=4")).solution();
            folder.solve(1, &format!("{job} stop.passes=1.6"));
            folder.succeed(1, &format!("run job.toml {job} stop.passes=4"));
            assert_eq!(folder.open("job.result.h5").solution(), whole, "{kind} {solver}");
            let ranks = rank_counts(if solver.is_empty() { &[2] } else { &[3] }).iter().map(|&ranks| (ranks, 1));
            for (ranks, threads) in ranks.chain([(1, 2)]).filter(|_| !solver.contains("petric")) {
                let shared = folder.solve(ranks, &format!("{job} stop.passes=4 parallel.threads={threads}")).solution();
                assert!(relative_error(&shared, &whole) < 1e-3, "{kind} {solver} on {ranks} ranks");
            }
        }
    }
}

#[test]
fn the_shipped_configs_reconstruct_their_phantoms() {
    for kind in ["pet", "spect"] {
        let folder = Folder::default();
        folder.write("job.toml", folder.succeed(1, &format!("init {kind}")).stdout);
        let result = folder.solve(1, "stop.passes=2 parallel.threads=1");
        let error = result.values("history/error");
        assert!(result.last("error") < error[0].min(0.27), "{kind}: {error:?}");
    }
}

#[test]
fn a_simulated_file_brings_its_whole_model() {
    let pet = "problem.scanner={rings=3,detectors_per_ring=64,tof_bins=3} problem.efficiency=0.7 problem.additive=2";
    let spect =
        "problem.camera={views=12,rows=4,bins=24} problem.collimator={sigma_mm=2,slope=0.02} problem.multiplicative=3";
    for (kind, own) in [("pet", pet), ("spect", spect)] {
        let model = format!(
            "{own} problem.attenuation=thorax problem.background=1 problem.resolution_fwhm_mm=12 problem.length_unit=mm \
             simulate.truth=thorax simulate.counts=1e6"
        );
        let (folder, ranks) = (crate::job(kind), crate::support::rank_counts(&[2]).first().copied().unwrap_or(1));
        let direct = folder.solve(1, &format!("{model} stop.passes=2")).solution();
        folder.succeed(ranks, &format!("simulate job.toml {model}"));
        let from_file =
            |more: &str| folder.solve(1, &format!("problem.data=job.data.h5 stop.passes=2 {more}")).solution();
        assert!(relative_error(&from_file(""), &direct) < 1e-4, "{kind}");
        for replaced in ["problem.multiplicative=1", "problem.background=50"] {
            assert!(relative_error(&from_file(replaced), &direct) > 1e-2, "{kind} with {replaced}");
        }
    }
}
