//! `resolvent tune`, `weight = "auto"`, and the parts of the problems that they need.

#[path = "../support/mod.rs"]
mod support;

mod automatic;
mod bilevel;
mod commands;
mod problems;
mod search;

use rand::RngExt;
use support::{Folder, Output};

const LEN: usize = 12;
const WEIGHT: &str = "regulariser.0.weight";

/// Three noisy signals, denoised by l2 alone. The solution is data / (1 + weight), so all is known in closed form.
struct Shrinkage {
    folder: Folder,
    /// The truths and the data, one example after another.
    truths: Vec<f64>,
    data: Vec<f64>,
}

impl Shrinkage {
    fn new() -> Self {
        let mut random = resolvent::random::generator(1, "shrinkage", 0);
        let truths: Vec<f64> = (0..3 * LEN).map(|_| random.random_range(-1.0..1.0)).collect();
        let data: Vec<_> = truths.iter().map(|truth| truth + random.random_range(-1.0..1.0)).collect();
        let (folder, mut examples) = (Folder::default(), String::new());
        for i in 0..3 {
            folder.write_array(&format!("data{i}.npy"), &[LEN], data[i * LEN..][..LEN].to_vec());
            folder.write_array(&format!("truth{i}.npy"), &[LEN], truths[i * LEN..][..LEN].to_vec());
            examples += &format!("{{ data = 'data{i}.npy', reference = 'truth{i}.npy' }},");
        }
        folder.write(
            "job.toml",
            format!(
                "problem.kind = 'denoise'
                regulariser = [{{ kind = 'l2', weight = 1 }}]
                parallel.threads = 1
                [tune]
                metric = 'error'
                examples = [{examples}]
                parameters = [{{ key = '{WEIGHT}', lower = 1e-3, upper = 1e3 }}]"
            ),
        );
        Self { folder, truths, data }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Tunes `job.toml` afresh, and opens the result.
#[track_caller]
fn tune(folder: &Folder, ranks: usize, overrides: &str) -> Output {
    folder.succeed(ranks, &format!("tune job.toml --restart {overrides}"));
    folder.open("job.tune.h5")
}

impl Output {
    fn best(&self, key: &str) -> f64 {
        self.values(&format!("best/{key}"))[0]
    }

    fn score(&self) -> f64 {
        resolvent::formats::h5::number_attribute(&self.0.group("best").unwrap(), "score").unwrap()
    }

    fn iterations(&self) -> f64 {
        self.values("trials/iterations").iter().sum()
    }

    fn count(&self, status: &str) -> usize {
        let statuses = resolvent::formats::h5::texts(&self.0.dataset("trials/status").unwrap()).unwrap();
        statuses.iter().filter(|own| *own == status).count()
    }
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value - expected).abs() <= share * expected.abs(), "{value} is not within {share} of {expected}");
}

fn shipped(name: &str) -> Folder {
    Folder::with_job(&std::fs::read_to_string(support::project(&format!("configs/{name}.toml"))).unwrap())
}
