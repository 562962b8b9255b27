//! Resuming, signals, the files, the report, and bad input.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::support::{Folder, rank_counts};
use crate::{Shrinkage, WEIGHT, shipped, tune};

#[test]
fn a_tuning_that_is_stopped_again_and_again_gives_the_same_bits() {
    let folder = shipped("tune-denoise");
    let small = "tune.examples=3 solution.shape=[32] tune.trials=12 parallel.threads=1";
    let searching = "tune={examples=2,trials=12,parameters=[{key='regulariser.0.weight',lower=1e-3,upper=10}]}";
    let cases = [
        "tune.method=derivative-free".into(),
        "tune.method=hypergradient".into(),
        searching.to_owned(),
        format!("{searching} tune.warm_start=true"),
    ];
    for case in cases {
        let whole = tune(&folder, 1, &format!("{small} {case}"));
        let command = format!("tune job.toml {small} {case} stop.wall_time=1ms output.file=broken.h5 --overwrite");
        let stops =
            std::iter::repeat_with(|| folder.run(1, &command).status).take(99).take_while(|&status| status == 75);
        assert!(stops.count() > 5, "{case}");
        let broken = folder.open("broken.h5");
        assert_eq!(broken.text("stop_reason"), whole.text("stop_reason"));
        for name in ["trials/score", "trials/iterations", "best/regulariser.0.weight"] {
            assert_eq!(broken.values(name), whole.values(name), "{case}: {name}");
        }
    }
}

#[test]
fn a_signal_checkpoints_and_other_ranks_resume() {
    for &ranks in [&[1], rank_counts(&[2])].concat().iter() {
        let (folder, slow) = (shipped("tune-denoise"), "tune job.toml tune.accuracy={iterations=1000} tune.examples=4");
        let mut command = folder.command(ranks, &format!("{slow} tune.tolerance=1e-300 tune.trials=100000"));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        log.find(|line| line.contains("trial   4")).unwrap();
        assert!(Command::new("sh").args(["-c", &format!("kill -USR1 {}", child.id())]).status().unwrap().success());
        assert!(log.collect::<String>().contains("checkpointed (signal)"));
        assert_eq!(child.wait().unwrap().code(), Some(75));
        assert!(!folder.path("job.tuned.toml").exists());

        let before = folder.open("job.tune.h5").values("trials/regulariser.0.weight");
        let others = if ranks == 1 { 1 + rank_counts(&[2]).len() } else { 1 };
        folder.succeed(others, &format!("{slow} tune.tolerance=1e-300 tune.trials={}", before.len() + 2));
        let after = folder.open("job.tune.h5").values("trials/regulariser.0.weight");
        assert_eq!((&after[..before.len()], after.len()), (&before[..], before.len() + 2));
    }
}

#[test]
fn nothing_is_lost_to_a_second_tuning() {
    let Shrinkage { folder, .. } = Shrinkage::new();
    folder.write("job.tuned.toml", "# mine");
    folder.refuse(1, "tune job.toml", &["job.tuned.toml is not a file that Resolvent wrote"]);
    folder.succeed(1, "tune job.toml tune.trials=3 --overwrite");
    let bytes = std::fs::read(folder.path("job.tune.h5")).unwrap();
    assert!(folder.succeed(1, "tune job.toml tune.trials=3").stderr.contains("already holds the finished tuning"));
    folder.refuse(1, "tune job.toml stop.passes=7", &["stop.passes was not set and is now 7"]);
    folder.refuse(1, "tune job.toml tune.parameters.0.upper=5", &["tune.parameters.0.upper was 1000"]);
    folder.refuse(1, "tune job.toml output.file=data1.npy --overwrite", &["an input is never replaced"]);
    folder.write_array("truth2.npy", &[crate::LEN], vec![1.0; crate::LEN]);
    folder.refuse(1, "tune job.toml", &["the contents of example 2's solution.reference have changed"]);
    assert_eq!(std::fs::read(folder.path("job.tune.h5")).unwrap(), bytes);
}

#[test]
fn the_tuned_config_finds_its_inputs_from_another_folder() {
    let Shrinkage { folder, .. } = Shrinkage::new();
    std::fs::create_dir(folder.path("out")).unwrap();
    folder.succeed(1, "tune job.toml tune.trials=3 solution.initial=data2.npy output.file=out/first.tune.h5");
    folder.succeed(1, "run out/first.tuned.toml problem.data=data0.npy");
    let learned = folder.open("out/first.tune.h5").best(WEIGHT);
    assert_eq!(folder.open("first.tuned.result.h5").setting(WEIGHT).as_float(), Some(learned));
}

#[test]
fn the_report_draws_landscapes_and_patterns() {
    let folder = shipped("tune-mri");
    let search = tune(&folder, 1, "solution.shape=[32,32] tune.trials=8");
    folder.write("pattern.toml", std::fs::read(crate::support::project("configs/tune-sampling.toml")).unwrap());
    folder.succeed(1, "tune pattern.toml tune.trials=3");
    folder.succeed(1, "report job.tune.h5 pattern.tune.h5 -o page.html");
    let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
    let value = resolvent::report::short(search.best(WEIGHT));
    for phrase in ["ssim of the trials", "best ssim so far", "learned weights", &format!("<td>{value}</td>")] {
        assert!(page.contains(phrase), "{phrase}");
    }
}

#[test]
fn bad_input_is_refused_by_name_and_writes_nothing() {
    let Shrinkage { folder, .. } = Shrinkage::new();
    let (before, smooth) = (folder.file_names(), "tune.method=hypergradient");
    let cases = [
        ("tune.parameters=[]", "tune.parameters: is missing"),
        ("tune.parameters.0.key=regulariser.0.wieght", "Did you mean `weight`?"),
        ("tune.parameters.0.key=seed.deeper", "seed"),
        ("tune.parameters.0.key=output.save_every", "does not change the solution"),
        ("tune.parameters.0.key=solver.memory", "add integer = true"),
        ("tune.parameters.0.key=loss.weights", "too many entries for a search"),
        ("tune.parameters.0.lower=1e9", "below upper"),
        ("tune.parameters.0.lower=-1", "must not be negative"),
        ("tune.parameters.0.start=1e9", "must lie from"),
        ("tune.parameters.0.odds=true", "within [0, 1)"),
        ("tune.metric=sism", "expected one of ssim"),
        ("tune.examples=[{data='data0.npy'}]", "needs a reference"),
        ("tune.examples=3", "a count needs [simulate]"),
        ("tune.examples.1.data=absent.h5", "tune.examples.1.data"),
        ("tune.examples.1.refrence=truth1.npy", "(in example 1)"),
        ("tune.region={slice='0:99'}", "tune.region"),
        ("tune.penalty.l1=1", "applies only to the methods derivative-free and hypergradient"),
        ("tune.trials=0", "at least 1"),
        ("tune.start_from=data0.npy", "tune.start_from"),
        ("regulariser.1={kind='tv',weight='auto'}", "cannot be automatic in a tuning"),
        (&format!("{smooth} regulariser.0.kind=tv"), "tv is not smooth"),
        (&format!("{smooth} regulariser.0={{kind='tv',smoothing=1}} problem.blur=1"), "strongly convex"),
        (&format!("{smooth} loss.kind=student-t"), "needs a linear physics, and the loss"),
        (&format!("{smooth} tune.metric=ssim"), "needs a sum of squares"),
        (&format!("{smooth} tune.parameters.0={{key='loss.weights',lower=0,upper=1,shape=[5]}}"), "does not stretch"),
    ];
    for (overrides, phrase) in cases {
        folder.refuse(1, &format!("tune job.toml {overrides}"), &[phrase]);
    }
    for &ranks in rank_counts(&[2]) {
        folder.refuse(ranks, "tune job.toml tune.examples.1.data=absent.h5", &["absent.h5 does not exist"]);
    }
    assert_eq!(folder.file_names(), before);
}

#[test]
fn a_tuning_whose_trials_all_fail_says_so() {
    let folder = Folder::with_job(
        "problem.kind = 'denoise'
        simulate = { truth = 'box', noise_std = 0.1 }
        solution = { shape = [16], initial = 0 }
        solver.method = 'ista'
        tune = { trials = 6, parameters = [{ key = 'solver.step', lower = 1e3, upper = 1e6 }] }",
    );
    let ran = folder.run(1, "tune job.toml");
    assert!(ran.status == 1 && ran.stderr.contains("every trial failed"), "{ran:?}");
    assert!(folder.open("job.tune.h5").count("failed") == 6 && !folder.path("job.tuned.toml").exists());
}
