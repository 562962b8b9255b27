//! A training step and a reconstruction, against the same networks in PyTorch, on one core.

mod support;

use resolvent::config::Config;
use resolvent::job::{Job, Settings, registered};
use resolvent::parallel::Comm;
use resolvent::physics::AnyProblem;
use resolvent::train::Trainer;

use self::support::cli::{Folder, project};
use self::support::{best_of, header, peer, row, wanted};

fn main() {
    header();
    let (folder, comm) = (Folder::default(), Comm::solo());
    for (side, views) in [(128, 30), (256, 60)].into_iter().filter(|(side, _)| wanted(&side.to_string())) {
        let theirs = peer("RESOLVENT_TORCH_PYTHON", "networks.py", &format!("{side} {views}"));
        for model in ["lpd", "unet", "ar"] {
            let peer_time = |key: &str| theirs.iter().find(|line| line["model"] == model)?[key].as_f64();
            let config = |more: &[String]| {
                let overrides = format!(
                    "solution.shape=[{side},{side}] problem.angles_deg={{start=0,step={},count={views}}} \
                     parallel.threads=1 train.batch=1 train.model={model}",
                    180 / views
                );
                let overrides: Vec<_> = overrides.split(' ').map(str::to_owned).chain(more.iter().cloned()).collect();
                Config::load(&project("configs/train.toml"), &overrides).unwrap()
            };
            let mut trainer = Trainer::new(&config(&[]), &comm).unwrap();
            if model == "ar" {
                // A critic as steep as a trained one, so that every step pays for the gradient penalty.
                trainer.trained.borrow_mut().network.parameters[0].values.iter_mut().for_each(|value| *value *= 10.0);
            }
            let step = best_of(6, || assert!(trainer.step().unwrap().is_some()));
            row(&format!("{model}, {side}^2 x {views}, training step"), step, "PyTorch", peer_time("step_s"), 2.0);
            if model == "ar" {
                continue;
            }
            folder.write("weights.safetensors", trainer.trained.borrow().to_bytes().unwrap());
            let config = config(&[format!("solver.weights={}", folder.path("weights.safetensors").display())]);
            let problem = Settings::read(&config).unwrap().problem(&config, &comm, true, registered).unwrap();
            let AnyProblem::Single(problem) = problem else { unreachable!("CT is in single precision") };
            let mut job = Job::new(&config, problem).unwrap();
            job.start().unwrap();
            let apply = best_of(6, || assert!(job.step().unwrap()));
            row(&format!("{model}, {side}^2 x {views}, reconstruction"), apply, "PyTorch", peer_time("apply_s"), 2.0);
        }
    }
}
