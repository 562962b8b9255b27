//! SEG-Y and SU files, and shot records as data.

use std::f64::consts::TAU;

use num_complex::Complex64;
use resolvent::formats::segy::{Field, Traces};
use resolvent::formats::{self, segy};

use crate::support::{Folder, data, project, relative_error};
use crate::{SMALL, complex};

#[test]
fn public_files_read_as_other_readers_read_them() {
    let Some(folder) = data("seismic/segy") else { return };
    let table = std::fs::read_to_string(project("tests/fixtures/seismic/segy_sums.txt")).unwrap();
    for line in table.lines() {
        let (name, numbers) = line.split_once(' ').unwrap();
        let expected: Vec<f64> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
        let traces = Traces::open(&folder.join(name)).unwrap();
        let values: Vec<_> = (0..traces.count).flat_map(|trace| traces.trace(trace).unwrap()).collect();
        let signed: f64 = values.iter().enumerate().map(|(i, value)| value * (i % 7 + 1) as f64).sum();
        assert_eq!([traces.count as f64, traces.samples as f64], expected[..2], "{name}");
        for (ours, theirs) in [values.iter().map(|value| value.abs()).sum(), signed].into_iter().zip(&expected[2..]) {
            assert!((ours - theirs).abs() <= 1e-9 * expected[2], "{name}: {ours} against {theirs}");
        }
    }
    let is_seismic = |entry: &std::fs::DirEntry| formats::extension(&entry.path()) != "npy";
    assert_eq!(table.lines().count(), folder.read_dir().unwrap().flatten().filter(is_seismic).count());
    assert_eq!(Traces::open(&folder.join("delay-scalar.sgy")).unwrap().header(0).unwrap().delay(), 1.0);
    for name in ["f3.sgy", "f3-lsb.sgy"] {
        assert_eq!(Traces::open(&folder.join(name)).unwrap().header(0).unwrap().value(Field::SOURCE_X), 620197.2);
    }
}

#[test]
fn public_shot_records_run_or_say_what_they_lack() {
    let (Some(files), folder) = (data("seismic/segy"), Folder::default()) else { return };
    for name in ["judi_shot_records.segy", "sand_tank_WL1.sgy", "f3.sgy", "small.su"] {
        std::fs::copy(files.join(name), folder.path(name)).unwrap();
    }
    folder.write("job.toml", folder.succeed(1, "init seismic judi_shot_records.segy").stdout);
    let ran = folder.succeed(1, "run job.toml stop.passes=2 parallel.threads=1");
    assert!((ran.stdout + &ran.stderr).contains("2 shots, 240 traces"));
    folder.refuse(1, "check job.toml problem.headers={}", &["z = -20 m is outside the grid", "problem.headers"]);
    folder.refuse(1, "check job.toml problem.headers.source_z=depth", &["problem.headers.source_z", "sdepth"]);
    folder.refuse(1, "init seismic f3.sgy", &["does not run along x"]);
    folder.refuse(1, "init seismic small.su", &["no sample interval"]);
    folder.refuse(1, "init seismic sand_tank_WL1.sgy", &["problem.sources_m"]);
    folder.write(
        "job.toml",
        "solution = { shape = [30, 100], spacing = 0.01, initial = 150 }
         [problem]\nkind = 'seismic'\ndata = 'sand_tank_WL1.sgy'\nfrequencies_hz = [1000]\nsources_m = [[0, 0.01]]
         receivers_m = { x = { first = 0.03, last = 0.87, count = 64 }, z = 0.01 }",
    );
    let objective = folder.solve(1, "stop.passes=4 parallel.threads=1").values("history/objective");
    assert!(objective[objective.len() - 1] < objective[0]);
}

#[test]
fn models_come_back_as_they_were_written_and_cut_files_are_refused() {
    let (folder, values) = (Folder::default(), (0..257 * 3).map(|i| 1500.0 + f64::from(i) / 4.0).collect::<Vec<_>>());
    // 257 samples read the same in both byte orders.
    for name in ["model.sgy", "model.su"] {
        folder.write_array(name, &[257, 3], values.clone());
        let array = formats::open(&folder.path(name), None).unwrap();
        assert_eq!((array.shape(), &array.read_all::<f64>().unwrap()), (&[257, 3][..], &values));
        let bytes = std::fs::read(folder.path(name)).unwrap();
        for len in [0, 100, 3700, bytes.len() - 1] {
            folder.write(name, &bytes[..len]);
            let message = segy::open(&folder.path(name)).err().unwrap().message;
            assert!(message.contains("too few") || message.contains("cut short"), "{message}");
        }
    }
}

#[test]
fn shot_records_hold_the_simulated_spectra() {
    let folder = Folder::with_job(SMALL);
    let options = "problem.frequencies_hz=[2.2,3,4.7] problem.towed=true problem.receivers_m.x={first=-900,last=-60,count=15} problem.sources_m.x=[500.5,1000,1500]";
    folder.succeed(1, &format!("simulate job.toml {options} output.export=[\"shots.sgy\",\"shots.su\"]"));
    let (spectra, traces) =
        (complex(&folder.open("job.data.h5").values("data")), Traces::open(&folder.path("shots.sgy")).unwrap());
    let last = traces.trace(traces.count - 1).unwrap();
    let terms = last
        .iter()
        .zip(0..)
        .map(|(value, i)| traces.interval * value * Complex64::cis(-TAU * 4.7 * traces.interval * f64::from(i)));
    assert!((terms.sum::<Complex64>() / spectra[spectra.len() - 1] - 1.0).norm() < 1e-5);
    assert_eq!(traces.count, 8 + 15 + 15, "the part of the first streamer that is off the grid is dropped");

    let direct = folder.solve(1, options).solution();
    folder.write(
        "job.toml",
        "problem = { kind = 'seismic', frequencies_hz = [2.2, 3, 4.7], source = 'unit', absorbing_cells = 8 }
         solution = { shape = [21, 41], spacing = 40, initial = 'trend' }
         stop.passes = 6\nparallel.threads = 1",
    );
    for name in ["shots.sgy", "shots.su"] {
        assert!(relative_error(&folder.solve(1, &format!("problem.data={name}")).solution(), &direct) < 1e-4, "{name}");
    }

    // Every trace recorded 100 ms late; the first is marked dead, and the second is silent.
    let spectrum = || {
        complex(&folder.solve(1, "problem.data=shots.sgy problem.source=estimate solution.initial=faulted problem.tuned_velocities=[1500,3250] stop.passes=0").values("source_spectrum"))
    };
    let (mut bytes, len) = (std::fs::read(folder.path("shots.sgy")).unwrap(), 240 + 4 * traces.samples);
    bytes[3600..].chunks_mut(len).for_each(|trace| trace[109] = 100);
    bytes[3600 + 29] = 2;
    bytes[3600 + 240..3600 + len].fill(0x41);
    bytes[3600 + len + 240..3600 + 2 * len].fill(0);
    folder.write("shots.sgy", bytes);
    assert!((spectrum()[0] - Complex64::cis(-TAU * 2.2 * 0.1)).norm() < 1e-3);
}
