//! Bad input gives one message that names the cause and the place, status 2, and no file.

use crate::PHANTOM;
use crate::support::{Folder, rank_counts};

#[test]
fn each_slip_is_named_on_any_number_of_ranks() {
    let folder = Folder::with_job(PHANTOM);
    folder.write("typo.toml", PHANTOM.replace("weight =", "wieght ="));
    folder.write("broken.toml", PHANTOM.replace("[stop]", "[stop"));
    folder.write_array("lines.npy", &[59, 70], vec![1.0; 59 * 70]);
    let file = hdf5::File::create(folder.path("nan.h5")).unwrap();
    // In one view only, so that only one rank meets it.
    let values: Vec<_> = (0..60 * 70).map(|i| if i == 21 * 70 + 5 { f32::NAN } else { 1.0 }).collect();
    resolvent::formats::h5::write(&file, "lines", &[60, 70], &values).unwrap();
    drop(file);
    let before = folder.file_names();

    let on_all_ranks: [(&str, &[&str]); 6] = [
        ("run typo.toml", &["typo.toml:16", "regulariser.0.wieght", "unknown key", "Did you mean `weight`"]),
        ("run job.toml problem.data=none.h5", &["command line", "problem.data", "none.h5 does not exist"]),
        ("run job.toml problem.data=nan.h5:/other", &["no dataset /other", "/lines"]),
        ("run job.toml problem.data=lines.npy", &["job.toml:4", "60 angles", "59 views"]),
        ("run job.toml problem.data=nan.h5 problem.centre=35", &["NaN at index [21, 5]"]),
        ("run job.toml output.file=missing/out.h5", &["output.file", "cannot write missing/out.h5"]),
    ];
    let on_one_rank: [(&str, &[&str]); 17] = [
        ("run none.toml", &["cannot read none.toml"]),
        ("run broken.toml", &["broken.toml", "line 18"]),
        ("run job.toml passes", &["KEY=VALUE"]),
        ("run job.toml stop.pases=3", &["Did you mean `passes`"]),
        ("run job.toml stop.wall_time=soon", &["stop.wall_time", "not a duration"]),
        ("run job.toml problem.kind=xray", &["unknown kind `xray`"]),
        ("run job.toml solver.method=spdgh", &["Did you mean `spdhg`"]),
        ("run job.toml regulariser.0.weight=-1", &["must not be negative"]),
        ("run job.toml regulariser.0.weight=nan", &["regulariser.0.weight"]),
        ("run job.toml regulariser.4.weight=1", &["only 1 entries"]),
        ("run job.toml solution.upper=-1", &["no number lies between"]),
        ("run job.toml solution.shape=[0,48]", &["solution.shape", "empty"]),
        ("run job.toml solution.shape=[4000000,4000000]", &["solution.shape", "limit"]),
        ("run job.toml solution.reference=lines.npy", &["solution.reference", "[59, 70]", "[48, 48]"]),
        ("run job.toml subsets.count=61", &["from 1 to 60"]),
        ("run job.toml output.export=['out.jpg']", &["output.export", "out.jpg"]),
        ("report lines.npy", &["cannot read lines.npy"]),
    ];
    for (arguments, phrases) in on_all_ranks {
        rank_counts(&[3]).iter().for_each(|&ranks| folder.refuse(ranks, arguments, phrases));
    }
    for (arguments, phrases) in on_all_ranks.into_iter().chain(on_one_rank) {
        folder.refuse(1, arguments, phrases);
    }
    assert_eq!(folder.file_names(), before);
}

#[test]
fn a_launcher_from_another_mpi_is_refused() {
    let folder = Folder::with_job(PHANTOM);
    let output = folder.command(1, "run job.toml").env("PMI_SIZE", "4").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("MPI") && !folder.path("job.result.h5").exists());
}

#[test]
fn radians_and_counts_are_not_taken_for_degrees_and_line_integrals() {
    let folder = Folder::with_job(PHANTOM);
    folder.write_array("radians.txt", &[60], (0..60).map(|view| f64::from(3 * view).to_radians()).collect());
    folder.refuse(1, "check job.toml problem.angles_deg=radians.txt", &["looks like radians"]);
    let counts = (0..60 * 70).map(|i| if (20..50).contains(&(i % 70)) { 900.0 } else { 4000.0 });
    folder.write_array("counts.npy", &[60, 70], counts.collect());
    folder.refuse(1, "check job.toml problem.data=counts.npy", &["holds counts but there are no flats"]);
}
