//! `resolvent train`, and its weights in `resolvent run`.

use resolvent::field::{Field, Grid};
use resolvent::network::Trained;
use resolvent::parallel::Comm;
use resolvent::random::generator;
use resolvent::train::ellipses;

use crate::JOB;
use crate::support::{Folder, rank_counts, relative_error};

const LEARNED: &str = "regulariser.0.kind=learned regulariser.0.weights=job.safetensors regulariser.0.weight=1";
const NETWORK: &str = "solver.weights=job.safetensors";

/// On ellipses that no training has drawn.
fn psnr(folder: &Folder, overrides: &str) -> f64 {
    let mut image = Field::zeros(&Grid::new(&[32, 32], &Comm::solo()).into(), 1);
    ellipses(&mut image, &mut generator(0, "unseen", 0));
    folder.write_array("unseen.npy", &[32, 32], image.local().iter().map(|&value| value.into()).collect());
    folder.solve(1, &format!("simulate.truth=unseen.npy {overrides}")).last("psnr")
}

#[test]
fn every_model_learns_to_beat_fbp_on_an_image_that_it_has_not_seen() {
    let folder = Folder::with_job(&JOB.replace("27", "32"));
    let fbp = psnr(&folder, "solver.method=fbp");
    for (model, steps, usage) in [
        ("wcrr", 20, LEARNED),
        ("crr", 20, LEARNED),
        ("ar", 200, LEARNED),
        ("acr", 200, LEARNED),
        ("lpd", 300, NETWORK),
        ("lpg", 300, NETWORK),
        ("unet", 300, NETWORK),
        ("uar", 800, NETWORK),
    ] {
        folder.succeed(
            1,
            &format!("train job.toml --overwrite train.model={model} train.steps={steps} train.learning_rate=0.005"),
        );
        let learned = psnr(&folder, usage);
        assert!(learned > fbp + 1.0, "{model} gives {learned} dB, and FBP {fbp}");
    }
    std::fs::rename(folder.path("job.result.h5"), folder.path("generated.h5")).unwrap();
    let refined = folder.solve(1, &format!("{LEARNED} solution.initial=generated.h5")).values("history/objective");
    assert!(refined[refined.len() - 1] < refined[0]);
    folder.succeed(1, "report job.train.h5 -o training.png");
}

#[test]
fn every_suitable_solver_finds_the_same_minimum_of_a_convex_regulariser() {
    let folder = Folder::with_job(JOB);
    folder.succeed(1, "train job.toml train.model=crr train.steps=10");
    let solve =
        |ranks, solver: &str| folder.solve(ranks, &format!("{LEARNED} stop.passes=1500 stop.tolerance=1e-4 {solver}"));
    let default = solve(1, "");
    assert_eq!(default.setting("solver.method").as_str(), Some("lbfgs"));
    let best = default.solution();
    for solver in
        ["method=fista", "method=fista solver.gradient=svrg", "method=newton-cg", "method=pdhg", "method=spdhg"]
    {
        let error = relative_error(&solve(1, &format!("solver.{solver}")).solution(), &best);
        assert!(error < 0.01, "{solver}: {error}");
    }
    for &ranks in rank_counts(&[2]) {
        assert!(relative_error(&solve(ranks, "").solution(), &best) < 0.002);
    }
    // Data in other units need only `scale`, and a volume is its slices.
    let brighter = solve(1, "simulate.truth_scale=1000 regulariser.0.scale=1000").solution();
    assert!(relative_error(&brighter.iter().map(|value| value / 1000.0).collect::<Vec<_>>(), &best) < 0.002);
    let finer = solve(1, "solution.spacing=0.1 problem.pixel_size=0.1").solution();
    assert!(relative_error(&finer, &best) < 0.002);
    folder.write_array("two.npy", &[2, 27, 27], best.repeat(2));
    folder.write_array("one.npy", &[27, 27], best);
    let slice = solve(1, "simulate.noise=0 simulate.truth=one.npy").solution();
    let volume = solve(1, "simulate.noise=0 simulate.truth=two.npy solution.shape=[2,27,27]").solution();
    assert!(relative_error(&volume, &slice.repeat(2)) < 0.002);
}

#[test]
fn denoising_and_mri_need_nothing_of_their_own() {
    for (problem, baseline) in [
        ("problem={kind=\"denoise\"} simulate.noise=0.3", "regulariser=[] solver.method=lbfgs"),
        (
            "problem={kind=\"mri\",coils=2,undersample={pattern=\"variable-density\",acceleration=2,calibration=8}} simulate.noise=0.2 solution={shape=[32,32]}",
            "solver.method=zero-filled",
        ),
    ] {
        let folder = Folder::with_job(&JOB.replace("27", "32"));
        let baseline = psnr(&folder, &format!("{problem} {baseline}"));
        for (model, steps, usage) in [("wcrr", 10, LEARNED), ("lpd", 300, NETWORK)] {
            folder.succeed(1, &format!("train job.toml --overwrite {problem} train.model={model} train.steps={steps} train.learning_rate=0.005"));
            let learned = psnr(&folder, &format!("{problem} {usage}"));
            assert!(learned > baseline + 0.5, "{problem}: {model} gives {learned} dB against {baseline}");
            for &ranks in rank_counts(&[2]) {
                let shared = folder
                    .succeed(ranks, &format!("run job.toml --restart simulate.truth=unseen.npy {problem} {usage}"));
                assert!(
                    !shared.stderr.contains("warning")
                        && (folder.open("job.result.h5").last("psnr") - learned).abs() < 0.1
                );
            }
        }
    }
}

#[test]
fn two_ranks_give_the_gradient_and_the_reconstruction_of_one() {
    let folder = Folder::with_job(JOB);
    for (&ranks, model) in rank_counts(&[2]).iter().cycle().zip(["wcrr", "uar"]) {
        let [alone, shared] = [1, ranks].map(|ranks| {
            folder.succeed(ranks, &format!("train job.toml --restart train.model={model} train.steps=1 train.batch=3"));
            folder.open("job.train.h5").values("checkpoint/moments")
        });
        assert!(relative_error(&shared, &alone) < 1e-6, "{model}: {}", relative_error(&shared, &alone));
    }
    for &ranks in rank_counts(&[3]) {
        assert!(relative_error(&folder.solve(ranks, NETWORK).solution(), &folder.solve(1, NETWORK).solution()) < 1e-5);
    }
}

#[test]
fn an_interrupted_training_ends_with_the_unbroken_weights() {
    for model in ["wcrr", "uar"] {
        let (folder, command) = (Folder::with_job(JOB), format!("train job.toml train.model={model} train.steps=5"));
        folder.succeed(1, &command);
        let unbroken = std::fs::read(folder.path("job.safetensors")).unwrap();
        std::fs::remove_file(folder.path("job.train.h5")).unwrap();
        folder.refuse(1, &command, &["would replace the weights", "--overwrite"]);
        std::fs::remove_file(folder.path("job.safetensors")).unwrap();
        let statuses = [0; 5].map(|_| folder.run(1, &format!("{command} stop.wall_time=1ms")).status);
        assert_eq!(statuses, [75, 75, 75, 75, 0]);
        assert!(std::fs::read(folder.path("job.safetensors")).unwrap() == unbroken);
        assert!(folder.succeed(1, &command).stderr.contains("already holds"));
        folder.refuse(1, &format!("{command} train.batch=3"), &["train.batch was not set and is now 3"]);
        assert_eq!(folder.file_names(), ["job.safetensors", "job.toml", "job.train.h5"]);
    }
}

#[test]
fn a_training_that_goes_astray_keeps_its_best_weights_across_a_resume() {
    let (folder, command) =
        (Folder::with_job(JOB), "train job.toml train.model=ar train.steps=20 train.learning_rate=0.05");
    let log = loop {
        let ran = folder.run(1, &format!("{command} stop.wall_time=1ms"));
        if ran.status != 75 {
            break ran.stderr;
        }
    };
    assert!(log.contains("keeping earlier weights"), "{log}");
    let (result, resumed) = (folder.open("job.train.h5"), std::fs::read(folder.path("job.safetensors")).unwrap());
    assert_eq!(result.last("psnr"), result.values("history/psnr").into_iter().fold(0.0, f64::max));
    folder.succeed(1, &format!("{command} --restart"));
    assert!(std::fs::read(folder.path("job.safetensors")).unwrap() == resumed);
}

#[test]
fn images_and_unpaired_data_come_from_files() {
    let folder = Folder::with_job(JOB);
    let phantom = folder.solve(1, "solution.shape=[40,40]").values("preview/reference");
    std::fs::create_dir(folder.path("images")).unwrap();
    folder.write_array("images/a.npy", &[40, 40], phantom.clone());
    folder.write_array("images/b.npy", &[2, 30, 40], phantom[..1200].repeat(2));
    folder.write("images/notes.md", "not a picture");
    folder.succeed(1, "simulate job.toml");
    let data = folder.open("job.data.h5").values("data");
    folder.write_array("sets.npy", &[2, 12, data.len() / 12], data.repeat(2));
    let train = "train job.toml --overwrite train.model=acr train.steps=2";
    for images in ["images", "images/*.npy"] {
        assert!(
            folder
                .succeed(1, &format!("{train} train.images={images} train.data=sets.npy"))
                .stderr
                .contains("on 2 images")
        );
    }
    folder.refuse(1, "check job.toml train.images=missing.npy", &["train.images", "does not exist"]);
    folder.write("nan.f32", [vec![0; 4 * 1457], f32::NAN.to_le_bytes().to_vec()].concat());
    folder.write_array("zero.npy", &[2, 27, 27], vec![0.0; 1458]);
    for (change, phrase) in [
        ("train.images=images/a.npy", "holds one image"),
        ("train.images=images solution.shape=[35,35]", "30 x 40, smaller than"),
        ("train.images=images/*.png", "no pictures"),
        ("train.images={file='nan.f32',shape=[2,27,27],dtype='<f4'}", "NaN at index [1, 26, 26]"),
        ("train.images=zero.npy", "all zero"),
        ("train.data=images/b.npy", "sets like the problem's data"),
        ("train.data=sets.npy train.model=lpd", "learns from pairs"),
        ("output.file=w.safetensors", "end it in .h5"),
        ("train.critic.kernel=4", "3, 5 or 7"),
        ("train.model=unet train.network.width=1024 train.network.levels=8", "past the limit"),
        ("solution.shape=[4,27,27]", "2D"),
        ("problem={kind=\"denoise\"} simulate.noise=0", "nothing to learn"),
    ] {
        folder.refuse(1, &format!("{train} {change}"), &[phrase]);
    }
}

#[test]
fn weights_that_do_not_suit_the_problem_are_refused() {
    let folder = Folder::with_job(JOB);
    folder.succeed(1, "train job.toml train.model=lpd train.steps=1");
    let refused = |overrides: String, phrase: &str| folder.refuse(1, &format!("run job.toml {overrides}"), &[phrase]);
    refused(LEARNED.into(), "not a regulariser");
    for (change, phrase) in [
        ("problem.angles_deg.step=8", "another geometry"),
        ("problem.angles_deg={start=0,step=5,count=36}", "data for each unknown"),
        ("problem={kind=\"denoise\"}", "trained for a ct problem"),
        ("simulate.truth_scale=100", "solver.scale"),
        ("problem.filter=hann", "made with shepp-logan"),
        ("solution.initial=0", "start from fbp"),
        ("regulariser.0.kind=tv regulariser.0.weight=1", "takes no regulariser"),
    ] {
        refused(format!("{NETWORK} {change}"), phrase);
    }
    refused("solver.method=network".into(), "solver.weights: is missing");

    folder.succeed(1, "train job.toml --overwrite train.model=crr train.steps=1");
    refused(NETWORK.into(), "not a reconstruction network");
    refused(format!("{LEARNED} simulate.truth_scale=0.01"), "regulariser.0.scale");
    refused(format!("{LEARNED} problem={{kind=\"mri\"}} solution={{shape=[32,32]}}"), "trained on real images");
    let (bytes, mut trained) = (
        std::fs::read(folder.path("job.safetensors")).unwrap(),
        Trained::read(&folder.path("job.safetensors")).unwrap(),
    );
    trained.network.parameters.last_mut().unwrap().values[0] = -0.1;
    folder.write("job.safetensors", trained.to_bytes().unwrap());
    refused(LEARNED.into(), "its architecture does not allow");
    folder.write("job.safetensors", &bytes[..bytes.len() - 1]);
    refused(LEARNED.into(), "not a safetensors file");
}
