//! Awkward counts of ranks. `make test-hosts` has every kind on 16.

use resolvent::timing::Phase;

use crate::support::{rank_counts, relative_error};
use crate::{SMALL_CT, shipped};

#[test]
fn sums_are_right_on_any_count_of_ranks_and_with_more_ranks_than_blocks() {
    // Odd sides, so that no half is even, and long enough for a half to go in two pieces.
    let (side, folder) = (731, shipped("ct"));
    let job = format!(
        "{SMALL_CT} solution.shape=[{side},{side}] problem.angles_deg={{start=0,step=30,count=6}} solution.padding=0 \
         solution.initial=0 solver.method=cgls regulariser=[] solution.lower=-inf subsets.count=1 stop.passes=2 output.metrics=[]"
    );
    let expected = folder.solve(1, &job).solution();
    for &ranks in rank_counts(&[3, 6, 8]) {
        let result = folder.solve(ranks, &job);
        assert!(relative_error(&result.solution(), &expected) < 1e-5, "{ranks} ranks");

        // One broadcast and a sum of under two solutions; up a tree the sum would be three.
        let [bytes, calls] = ["bytes", "calls"].map(|column| result.values(&format!("timing/{column}")));
        let solutions = bytes[Phase::Communication as usize] / f64::from(4 * side * side);
        let trips = calls[Phase::Communication as usize] / 2.0;
        assert!(ranks != 8 || (2.0..3.0).contains(&(solutions / trips)), "{solutions} solutions in {trips} trips");
    }
}

#[test]
fn a_solution_that_is_spread_over_the_ranks_is_the_same_and_resumes_on_one() {
    let jobs = [
        // The first and last slabs lie wholly in the margin.
        ("ct", 7, format!("{SMALL_CT} solution.padding=12")),
        // Ranks with no plane, a preconditioner, and a start that the kind makes.
        ("pet", 5, "problem.scanner.rings=2 solution.shape=[3,32,32] solution.spacing=[4,12,12]".into()),
        ("mri", 3, "solution.shape=[70,66]".into()),
        ("denoise", 2, "solution.shape=[31,40] problem.blur=[[0.25,0.5,0.25]]".into()),
    ];
    for (name, ranks, overrides) in jobs.into_iter().filter(|job| !rank_counts(&[job.1]).is_empty()) {
        let (folder, job) = (shipped(name), format!("{overrides} stop.passes=4"));
        let alone = folder.solve(1, &job);
        let ran = folder.succeed(ranks, &format!("run job.toml --restart {job} stop.passes=2"));
        assert!(ran.stderr.contains("split: data (spread)"), "{ran:?}");
        let (spread, rows) = (folder.open("job.result.h5"), 0..2);
        for column in ["history/objective", "history/ssim"] {
            let [found, expected] = [&spread, &alone].map(|result| result.values(column)[rows.clone()].to_vec());
            assert!(relative_error(&found, &expected) < 1e-5, "{name}: {column}");
        }
        drop(spread);
        folder.succeed(1, &format!("run job.toml {job}"));
        assert!(relative_error(&folder.open("job.result.h5").solution(), &alone.solution()) < 1e-5, "{name}");
    }
}
