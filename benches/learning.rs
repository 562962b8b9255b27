//! Trains every model and scores it on images that it has not seen: `make learning`.
//!
//! The work stays in target/tmp/learning, and a second start goes on from where the first stopped.
//! Every weight is chosen on the validation images.

mod support;

use std::path::Path;

use resolvent::field::{Field, Grid};
use resolvent::formats::h5;
use resolvent::network::Trained;
use resolvent::parallel::Comm;
use resolvent::random::generator;
use resolvent::train::ellipses;

use self::support::cli::{Folder, data};
use self::support::wanted;

/// Each model's name, and how it is trained.
const MODELS: [(&str, &str); 11] = [
    ("wcrr", "train.model=wcrr train.steps=800"),
    ("crr", "train.model=crr"),
    ("lpd", "train.model=lpd train.steps=4000"),
    ("lpg", "train.model=lpg train.steps=1000"),
    ("unet", "train.model=unet train.network.width=16"),
    ("ar", "train.model=ar"),
    ("acr", "train.model=acr"),
    ("uar-0.03", "train.model=uar train.critic_weight=0.03"),
    ("uar-0.3", "train.model=uar train.critic_weight=0.3"),
    ("uar-3", "train.model=uar train.critic_weight=3"),
    ("uar-30", "train.model=uar train.critic_weight=30"),
];
const SMALL_GENERATOR: &str = "train.network.stages=5 train.network.width=16 train.steps=3200";

/// A folder with `job.toml`, `validation.npy` and `test.npy`.
struct Experiment {
    folder: Folder,
    counts: [usize; 2],
}

/// Mean PSNR, SSIM and seconds.
type Scores = [f64; 3];

impl Experiment {
    /// `images` are those for training, if they are not generated, then for validation and for the test.
    fn new(name: &str, side: usize, [views, degrees]: [usize; 2], images: [Vec<f64>; 3]) -> Self {
        let folder = Folder::kept(&format!("learning/{name}"));
        let counts = images.each_ref().map(|values| values.len() / (side * side));
        for ((file, values), count) in
            ["training.npy", "validation.npy", "test.npy"].into_iter().zip(images).zip(counts)
        {
            if count > 0 {
                folder.write_array(file, &[count, side, side], values);
            }
        }
        let (step, training) = (degrees as f64 / views as f64, if counts[0] > 0 { "training.npy" } else { "ellipses" });
        let config = format!(
            "problem = {{ kind = 'ct', angles_deg = {{ start = 0, step = {step}, count = {views} }} }}
             simulate = {{ noise = 0.01 }}
             solution = {{ shape = [{side}, {side}], lower = 0.0 }}
             parallel = {{ threads = 1 }}
             train = {{ images = '{training}', validation = 'validation.npy', validation_count = {}, batch = 1 }}",
            counts[1]
        );
        folder.write("job.toml", config);
        Self { folder, counts: [counts[1], counts[2]] }
    }

    /// Runs each validation image, or each test image, through one run after another.
    fn score(&self, is_test: bool, runs: &[&str]) -> Scores {
        let (count, mut means) = (self.counts[usize::from(is_test)], [0.0; 3]);
        for index in 0..count {
            let (file, seed) = if is_test { ("test", 1000 + index) } else { ("validation", index) };
            for (turn, overrides) in runs.iter().enumerate() {
                let truth = format!("seed={seed} simulate.truth={{file='{file}.npy',slice='{index}'}}");
                let result = self.folder.solve(1, &format!("{truth} output.history_every=1000 {overrides}"));
                let share = if turn + 1 == runs.len() { 1.0 } else { 0.0 };
                let scores = [share * result.last("psnr"), share * result.last("ssim"), result.last("seconds")];
                means.iter_mut().zip(scores).for_each(|(mean, score)| *mean += score / count as f64);
                std::fs::copy(self.folder.path("job.result.h5"), self.folder.path("last.h5")).unwrap();
            }
        }
        means
    }

    /// The best of some overrides on the validation images, after the runs `before`, and its place among them.
    fn best(&self, before: &[&str], choices: impl Iterator<Item = String>) -> (usize, String) {
        let scored = choices
            .enumerate()
            .map(|(index, choice)| (self.score(false, &[before, &[&choice]].concat())[0], (index, choice)));
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
    }

    fn row(&self, method: &str, runs: &[&str], parameters: usize, training: f64) {
        let [psnr, ssim, seconds] = self.score(true, runs);
        println!("| {method} | {psnr:.2} | {ssim:.3} | {parameters} | {training:.0} s | {:.0} ms |", 1e3 * seconds);
        std::fs::rename(self.folder.path("last.h5"), self.folder.path(&format!("{method}.result.h5"))).unwrap();
    }

    fn table(&self, name: &str, models: &[&str]) {
        println!(
            "\n{name}\n\n| Method | PSNR | SSIM | Parameters | Training | An image |\n| --- | --- | --- | --- | --- | --- |"
        );
        self.row("fbp", &["solver.method=fbp"], 0, 0.0);
        self.row("fbp-hann", &["solver.method=fbp problem.filter=hann"], 0, 0.0);
        let tv = |step: i32| format!("regulariser.0.kind=tv regulariser.0.weight={}", 0.05 * 1.3f64.powi(step));
        let (place, tv) = self.best(&[], (-12..20).map(tv));
        assert!((1..31).contains(&place), "TV's best weight is at the end of the range");
        self.row("tv", &[&tv], 1, 0.0);

        let mut best_generator = (f64::MIN, "", 0, 0.0);
        for (model, overrides) in MODELS {
            if !models.iter().any(|wanted| model.starts_with(wanted)) || !wanted(&format!("{name}/{model}")) {
                continue;
            }
            let sizes = if model.starts_with("uar") { SMALL_GENERATOR } else { "" };
            self.folder.succeed(1, &format!("train job.toml --overwrite output.file={model}.h5 {overrides} {sizes}"));
            let trained = Trained::read(&self.folder.path(&format!("{model}.safetensors"))).unwrap().network;
            let history = self.folder.open(&format!("{model}.h5"));
            let usage = if trained.reconstructor.is_some() { network(model) } else { regulariser(model) };
            self.row(model, &[&usage], trained.count(), history.last("seconds"));
            if model.starts_with("uar") && history.last("psnr") > best_generator.0 {
                best_generator = (history.last("psnr"), model, trained.count(), history.last("seconds"));
            }
        }
        if let (_, model, parameters @ 1.., seconds) = best_generator {
            // The critic knows only what lies near the generator's output, so refinement stops early.
            let refine = |passes| format!("{} solution.initial=last.h5 stop.passes={passes}", regulariser(model));
            let (_, refine) = self.best(&[&network(model)], [3, 6, 12, 25, 50, 200].map(refine).into_iter());
            self.row(&format!("{model}-refined"), &[&network(model), &refine], parameters, seconds);
        }
    }
}

fn network(model: &str) -> String {
    format!("solver.weights={model}.safetensors")
}

fn regulariser(model: &str) -> String {
    format!("regulariser.0={{kind='learned',weights='{model}.safetensors',weight=1}}")
}

fn random_ellipses(side: usize, purpose: &str, count: u64) -> Vec<f64> {
    let draw = |index| {
        let mut image = Field::zeros(&Grid::new(&[side, side], &Comm::solo()).into(), 1);
        ellipses(&mut image, &mut generator(0, purpose, index));
        image.local().iter().map(|&value| f64::from(value)).collect::<Vec<_>>()
    };
    (0..count).flat_map(draw).collect()
}

/// Subjects 0 to 6, 7, and 8 and 9, averaged 2 x 2, with -1000 to 1000 Hounsfield units as 0 to 1.
fn chest_slices(path: &Path) -> [Vec<f64>; 3] {
    let read = |name| h5::open_array(path, Some(name)).unwrap().read_all::<f64>().unwrap();
    let mut sets = [const { Vec::new() }; 3];
    for (slice, subject) in read("hu").chunks(256 * 256).zip(read("subject")) {
        let binned = |pixel: usize| {
            let square = [0, 1, 256, 257].map(|offset| slice[pixel / 128 * 512 + pixel % 128 * 2 + offset]);
            square.iter().map(|units| (units / 2000.0 + 0.5).clamp(0.0, 1.0) / 4.0).sum::<f64>()
        };
        sets[(subject as usize).clamp(6, 8) - 6].extend((0..128 * 128).map(binned));
    }
    sets
}

fn main() {
    let is_wanted = |name: &str| MODELS.iter().any(|(model, _)| wanted(&format!("{name}/{model}")));
    if is_wanted("ellipses") {
        let images = [Vec::new(), random_ellipses(128, "held out", 6), random_ellipses(128, "test", 12)];
        Experiment::new("ellipses", 128, [20, 180], images).table("ellipses", &[""]);
    }
    let Some(path) = data("ct/chest_slices.h5") else { return };
    for (name, views, models) in [("chest", [20, 180], &[""][..]), ("limited", [60, 120], &["lpd", "ar", "acr"])] {
        if is_wanted(name) {
            Experiment::new(name, 128, views, chest_slices(&path)).table(name, models);
        }
    }
}
