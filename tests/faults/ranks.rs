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
