//! `resolvent sweep`

use resolvent::config::split_values;

use crate::support::{Folder, rank_counts, relative_error};
use crate::{base_config, fixture};

const SWEEP: &str = "sweep job.toml subsets.count=5,10,99 solver.gradient=saga,svrg stop.passes=4";

fn folder() -> Folder {
    Folder::with_job(&base_config().replace("padding = 0", &format!("padding = 0, reference = '{}'", fixture("truth"))))
}

fn statuses(folder: &Folder) -> Vec<String> {
    let table = std::fs::read_to_string(folder.path("job.sweep/table.csv")).unwrap();
    table.lines().skip(1).map(|line| line.split(',').nth(2).unwrap().to_owned()).collect()
}

#[test]
fn only_commas_outside_brackets_and_quotes_part_values() {
    assert_eq!(
        split_values(r#"1,[2,3],{a=4,b=5},"6,\",7",'8,9'"#),
        ["1", "[2,3]", "{a=4,b=5}", r#""6,\",7""#, "'8,9'"]
    );
}

#[test]
fn a_failure_stops_no_other_run_and_a_rerun_skips_the_finished() {
    for &ranks in [1].iter().chain(rank_counts(&[2, 8])) {
        let folder = folder();
        let ran = folder.run(ranks, SWEEP);
        assert_eq!(ran.status, 1, "{ran:?}");
        assert!(ran.stdout.contains("psnr") && ran.stderr.contains("must be from 1 to 50"), "{ran:?}");
        assert_eq!(statuses(&folder), ["passes", "passes", "passes", "passes", "failed", "failed"]);
        assert!(
            std::fs::read_to_string(folder.path("job.sweep/report.html")).unwrap().matches("alt=\"error\"").count()
                >= 2
        );

        let name = "job.sweep/count=10,gradient=svrg.result.h5";
        let written = || folder.path(name).metadata().unwrap().modified().unwrap();
        let first = written();
        folder.run(ranks, SWEEP);
        assert_eq!(written(), first);
        let alone = folder.solve(1, "subsets.count=10 solver.gradient=svrg stop.passes=4").solution();
        assert!(relative_error(&folder.open(name).solution(), &alone) < 1e-5);
    }
}

#[test]
fn the_tasks_of_a_slurm_array_share_the_runs() {
    let folder = folder();
    let task = |id: &str| {
        let array = [("SLURM_ARRAY_TASK_ID", id), ("SLURM_ARRAY_TASK_MIN", "1"), ("SLURM_ARRAY_TASK_MAX", "2")];
        assert!(folder.command(1, &SWEEP.replace(",99", "")).envs(array).output().unwrap().status.success());
        statuses(&folder)
    };
    assert_eq!(task("2"), ["pending", "passes", "pending", "passes"]);
    assert_eq!(task("1"), ["passes"; 4]);
    folder.refuse(1, &format!("{SWEEP} seed=1"), &["seed was not set and is now 1"]);
    assert_eq!(statuses(&folder), ["passes"; 4]);
}

#[test]
fn a_sweep_over_an_unknown_key_writes_nothing() {
    let folder = folder();
    folder.refuse(1, "sweep job.toml solver.gradeint=saga,svrg", &["Did you mean `gradient`"]);
    assert_eq!(folder.file_names(), ["job.toml"]);
}
