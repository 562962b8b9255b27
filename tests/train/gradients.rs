//! Training gradients against finite differences, and convexity after training.

use std::path::Path;

use rand::RngExt;
use resolvent::config::Config;
use resolvent::network::{Tensor, Var};
use resolvent::parallel::Comm;
use resolvent::random::generator;
use resolvent::train::Trainer;

use crate::JOB;

/// A model after some steps, so that no layer is still zero.
fn trained(overrides: &str, steps: usize) -> Trainer {
    let overrides: Vec<_> = overrides.split_whitespace().map(str::to_owned).collect();
    let mut trainer =
        Trainer::new(&Config::parse(JOB, Path::new("job.toml"), &overrides).unwrap(), &Comm::solo()).unwrap();
    (0..steps).for_each(|_| assert!(trainer.step().unwrap().is_some()));
    trainer
}

/// Moves each array of parameters along its own gradient, by what should change the loss by about
/// `change`, and compares. Rounding spoils short steps and the rectifiers' kinks spoil long ones, so
/// the best of four lengths counts. `loss` picks the loss that an array descends.
#[track_caller]
fn agrees_with_differences(mut trainer: Trainer, change: f64, tolerance: f64, loss: impl Fn(&str) -> usize) {
    let (gradient, mut checked) = (trainer.gradient().unwrap().1, 0);
    let (mut rest, count) = (&gradient[..], trainer.trained.borrow().network.parameters.len());
    for index in 0..count {
        let (name, values) = {
            let parameter = &trainer.trained.borrow().network.parameters[index];
            (parameter.name.clone(), parameter.values.clone())
        };
        let slopes = rest.split_off(..values.len()).unwrap();
        let norm = slopes.iter().map(|&slope| f64::from(slope).powi(2)).sum::<f64>().sqrt();
        if norm < 3.0 * change {
            continue;
        }
        let ratios = [0.015625, 0.0625, 0.25, 1.0].map(|factor| {
            let step = factor * change;
            let [ahead, behind] = [step, -step].map(|step| {
                let moved =
                    values.iter().zip(slopes).map(|(value, slope)| value + (step / (norm * norm)) as f32 * slope);
                trainer.trained.borrow_mut().network.parameters[index].values = moved.collect();
                trainer.gradient().unwrap().0[loss(&name)]
            });
            (ahead - behind) / (2.0 * step)
        });
        trainer.trained.borrow_mut().network.parameters[index].values = values;
        assert!(
            ratios.iter().any(|ratio| (ratio - 1.0).abs() < tolerance),
            "{name}: differences over the gradient are {ratios:?}"
        );
        checked += 1;
    }
    assert!(4 * checked >= 3 * count, "only {checked} of {count} arrays have a gradient to check");
}

#[test]
fn supervised_gradients_agree_with_differences_through_the_projector() {
    for model in ["lpd", "lpg", "unet"] {
        let trainer = trained(&format!("train.model={model} train.learning_rate=0.01 train.steps=100"), 30);
        agrees_with_differences(trainer, 1e-4, 0.02, |_| 0);
    }
}

#[test]
fn the_critics_gradients_agree_with_differences_with_the_penalty_active() {
    for model in ["ar", "acr"] {
        let mut trainer = trained(&format!("train.model={model} train.steps=100"), 10);
        trainer.trained.borrow_mut().network.parameters[0].values.iter_mut().for_each(|value| *value *= 4.0);
        let loss = trainer.gradient().unwrap().0[0];
        assert!(loss > 1.0, "the penalty should dominate, but the loss is {loss}");
        agrees_with_differences(trainer, 1e-3 * loss, 0.02, |_| 0);
    }
}

#[test]
fn both_of_uars_gradients_agree_with_differences() {
    let trainer = trained("train.model=uar train.learning_rate=0.005 train.steps=100", 30);
    agrees_with_differences(trainer, 3e-4, 0.03, |name| usize::from(name.starts_with("critic")));
}

#[test]
fn the_implicit_gradient_of_a_ridge_regulariser_agrees_with_differences() {
    for model in ["crr", "wcrr"] {
        let overrides = format!(
            "train.model={model} train.inner_passes=1000 train.inner_tolerance=0 train.adjoint_passes=200 train.ridge.first_knot=0.03"
        );
        agrees_with_differences(trained(&overrides, 2), 2e-3, 0.05, |_| 0);
    }
}

/// The most by which the regulariser rises above a chord, on segments between random pictures.
fn concavity(trainer: &Trainer) -> f64 {
    let (network, random) = (&trainer.trained.borrow().network, &mut generator(2, "segments", 0));
    let value = |x: Tensor| network.energy().unwrap().evaluate(&network.leaves(false), &Var::constant(x)).0;
    let segment = |index: i32| {
        let size = 0.5f32.powi(index % 10);
        let a = Tensor::collect([1, 4, 4], std::iter::repeat_with(|| size * random.random::<f32>()));
        let other = Tensor::collect([1, 4, 4], std::iter::repeat_with(|| size * random.random::<f32>()));
        // Rays through the origin are where a weakly convex function bends most.
        let (b, share) = (if index % 3 == 0 { a.clone().scaled(0.1) } else { other }, random.random::<f64>());
        let between = value(a.clone().scaled(share).plus(1.0 - share, &b));
        between / (share * value(a) + (1.0 - share) * value(b)) - 1.0
    };
    (0..600).map(segment).fold(f64::MIN, f64::max)
}

#[test]
fn convex_regularisers_stay_convex_after_training_and_their_cousins_do_not() {
    for (convex, other, steps, rate) in [("acr", "ar", 150, 0.01), ("crr", "wcrr", 25, 0.03)] {
        let [convex, other] = [convex, other].map(|model| {
            concavity(&trained(&format!("train.model={model} train.steps={steps} train.learning_rate={rate}"), steps))
        });
        assert!(convex < 1e-5 && other > 1e-3, "{convex} and {other}");
    }
}
