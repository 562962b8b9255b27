//! Metrics, stopping on them, saved iterates, the stream, and the callback.

use resolvent::config::Config;
use resolvent::job::{self, History, Observer, Options, StopReason};
use resolvent::parallel::Comm;

use crate::support::{Folder, project, rank_counts};
use crate::{base_config, fixture, fixture_values};

/// A denoising job that only measures its data against a reference.
fn measuring(name: &str) -> Folder {
    let (data, reference) = (fixture(&format!("ssim/{name}")), fixture(&format!("ssim/{name}_reference")));
    Folder::with_job(&format!(
        "problem = {{ kind = 'denoise', data = '{data}' }}\nsolution.reference = '{reference}'\nstop.passes = 0"
    ))
}

#[test]
fn ssim_equals_scikit_images_on_any_ranks() {
    let file = hdf5::File::open(project("tests/fixtures/toolbox/optima.h5")).unwrap();
    for name in ["signal", "picture", "volume"] {
        let expected: f64 = file.dataset(&format!("ssim/{name}")).unwrap().attr("ssim").unwrap().read_scalar().unwrap();
        for &ranks in [1].iter().chain(rank_counts(&[3])) {
            let ssim = measuring(name).solve(ranks, "").last("ssim");
            assert!((ssim - expected).abs() < 1e-7, "{name} on {ranks} ranks: {ssim} against {expected}");
        }
    }
}

#[test]
fn metrics_follow_their_definitions_everywhere_and_in_a_region() {
    let folder = measuring("picture");
    let result = folder.solve(
        1,
        "output.metrics=['error','mae','nrmse','psnr','mean','std','min','max'] output.regions.top.slice='0:4'",
    );
    let (x, truth) = (fixture_values("ssim/picture"), fixture_values("ssim/picture_reference"));
    let range = truth.iter().copied().fold(f64::MIN, f64::max) - truth.iter().copied().fold(f64::MAX, f64::min);
    for (suffix, len) in [("", x.len()), ("_top", 4 * 15)] {
        let mean = |term: &dyn Fn(usize) -> f64| (0..len).map(term).sum::<f64>() / len as f64;
        let (squared, centre) = (mean(&|i| (x[i] - truth[i]).powi(2)), mean(&|i| x[i]));
        let expected = [
            ("error", (squared / mean(&|i| truth[i].powi(2))).sqrt()),
            ("mae", mean(&|i| (x[i] - truth[i]).abs())),
            ("nrmse", squared.sqrt() / range),
            ("psnr", 10.0 * (range * range / squared).log10()),
            ("mean", centre),
            ("std", mean(&|i| (x[i] - centre).powi(2)).sqrt()),
            ("min", x[..len].iter().copied().fold(f64::MAX, f64::min)),
            ("max", x[..len].iter().copied().fold(f64::MIN, f64::max)),
        ];
        for (name, value) in expected {
            assert!((result.last(&format!("{name}{suffix}")) - value).abs() < 1e-9, "{name}{suffix}");
        }
    }
}

#[test]
fn a_run_stops_on_a_metric_and_leaves_its_stream_and_iterates() {
    let folder = Folder::with_job(&base_config());
    let overrides = format!("solver.method=ista solution.reference={} output.history_every=1", fixture("truth"));
    let result =
        folder.solve(1, &format!("{overrides} stop.above.psnr=22 output.stream=log.jsonl output.save_every=2"));
    let psnr = result.values("history/psnr");
    assert_eq!(result.text("stop_reason"), "converged");
    assert!(psnr[psnr.len() - 1] > 22.0 && psnr[psnr.len() - 2] <= 22.0);

    let stream = std::fs::read_to_string(folder.path("log.jsonl")).unwrap();
    let rows: Vec<serde_json::Value> = stream.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(rows.len(), psnr.len());
    assert!(rows.iter().zip(&psnr).all(|(row, psnr)| (row["psnr"].as_f64().unwrap() - psnr).abs() < 1e-12));

    let fourth = folder.open("job.result.iterates/0000004.h5").solution();
    assert_eq!(fourth, folder.solve(1, &format!("{overrides} stop.passes=4")).solution());
    assert_eq!(folder.path("job.result.iterates").read_dir().unwrap().count(), 0);
    folder.write("notes.txt", "mine");
    folder.refuse(1, "run job.toml output.file=other.h5 output.stream=notes.txt", &["not a stream"]);
    folder.refuse(1, "run job.toml --restart stop.below.psnr=1", &["stop.below.psnr", "not in the history"]);
}

#[test]
fn an_observer_sees_each_row_and_can_stop_the_run() {
    struct StopAtThree(usize);

    impl Observer for StopAtThree {
        fn recorded(&mut self, history: &History) {
            self.0 = history.rows();
        }

        fn interrupts(&mut self) -> bool {
            self.0 == 3
        }
    }

    let folder = Folder::with_job(&format!("{}\noutput.file = 'out.h5'\nsolver.method = 'ista'", base_config()));
    let config = Config::load(&folder.path("job.toml"), &[]).unwrap();
    let outcome = job::run(&config, &Comm::solo(), Options::default(), &mut StopAtThree(0)).unwrap();
    assert_eq!((outcome.reason, folder.open("out.h5").last("passes")), (StopReason::Signal, 2.0));
}
