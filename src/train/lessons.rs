//! What each kind of model minimises on one sample, and the gradient of that.
//!
//! Each loss is a mean over the pixels, relative to the start's typical error, so that one learning
//! rate suits every problem.

use rand::RngExt;

use super::Trainer;
use crate::Result;
use crate::field::{Field, Ledger};
use crate::network::{Card, Critic, Energy, Family, Gradients, Network, Sweep, Tensor, Var};
use crate::random::{Generator, generator};
use crate::regulariser::learned::{add_slice, slices};
use crate::solver::ConjugateGradient;
use crate::solver::metric::Metric;

/// The most white noise that is added to what a critic learns to fault, relative to the start's error.
/// FBP has no error at the finest scale, so without it the critic would let any pattern there pass.
const DITHER: f64 = 0.85;

/// The model's loss, the critic's, and the gradients that they gave.
pub struct Lesson {
    pub losses: [f64; 2],
    pub gradients: Vec<Gradients>,
}

pub fn picture(field: &Field<f32>, intensity: f64) -> Tensor {
    slices(field, intensity).next().expect("a picture is one slice")
}

/// The squared error of `x`, and its gradient.
fn squared_error(x: &Tensor, truth: &Tensor, card: &Card) -> (f64, Tensor) {
    let (error, scale) = (x.clone().plus(-1.0, truth), (x.len() as f64 * card.sizes.error.powi(2)).recip());
    (scale * error.dot(&error), error.scaled(2.0 * scale))
}

impl Trainer {
    /// The lesson in sample number `index` of the whole training.
    pub(super) fn lesson(&mut self, network: &Network, card: &Card, leaves: &[Var], index: u64) -> Result<Lesson> {
        let random = &mut generator(self.seed, "training", index);
        let mut truth = self.training.draw(&self.scanner.grid(), self.settings.augment, random)?;
        self.scanner.scan(&mut truth, random.random())?;
        let truth = picture(&truth, card.intensity);
        let Some(critic) = &network.critic else {
            let (loss, gradients) = match network.energy() {
                Some(energy) => self.bilevel(energy, card, leaves, &truth)?,
                None => self.supervised(network, card, leaves, &truth)?,
            };
            return Ok(Lesson { losses: [loss, 0.0], gradients: vec![gradients] });
        };

        // From here on the data have nothing to do with the clean image.
        match &self.measured {
            Some(sets) => self.scanner.load(sets, random.random_range(0..sets.shape()[0]))?,
            None => {
                let mut other = self.training.draw(&self.scanner.grid(), self.settings.augment, random)?;
                self.scanner.scan(&mut other, random.random())?;
            }
        }
        let (mut lesson, mut made) = (Lesson { losses: [0.0; 2], gradients: Vec::new() }, None);
        if self.settings.model == Family::Uar {
            let (loss, gradients, output) = self.generate(network, critic, card, leaves)?;
            (lesson, made) = (Lesson { losses: [loss, 0.0], gradients: vec![gradients] }, Some(output));
        }
        let made = made.map_or_else(|| self.start(card).map(|start| picture(&start, card.intensity)), Ok)?;
        let (loss, gradients) = self.criticise(critic, card, leaves, [truth, made], random);
        lesson.losses[lesson.gradients.len()] = loss;
        lesson.gradients.extend(gradients);
        Ok(lesson)
    }

    /// |G(y) - truth|^2
    fn supervised(
        &mut self,
        network: &Network,
        card: &Card,
        leaves: &[Var],
        truth: &Tensor,
    ) -> Result<(f64, Gradients)> {
        self.scanner.with_input(card, |input| {
            let output = network.reconstructor.as_ref().expect("it is a network").apply(leaves, input, &card.sizes);
            let ((loss, pulled), mut sweep) = (squared_error(&output, truth, card), Sweep::through(input.projection));
            sweep.add(&output, || pulled);
            drop(output);
            (loss, sweep.finish())
        })
    }

    /// |x - truth|^2, where x minimises the data term plus R. At a minimum the objective's gradient
    /// is zero whatever the parameters are, so the loss's gradient is that of -<grad R(x), q>, with q
    /// the inverse of the objective's Hessian times the loss's gradient in x.
    fn bilevel(
        &mut self,
        energy: &dyn Energy,
        card: &Card,
        leaves: &[Var],
        truth: &Tensor,
    ) -> Result<(f64, Gradients)> {
        let mut x = self.start(card)?;
        self.scanner.solve(&mut x, self.settings.inner_passes as f64, self.settings.inner_tolerance)?;
        let (objective, solution) = (&mut self.scanner.objective, picture(&x, card.intensity));
        let (loss, pulled) = squared_error(&solution, truth, card);

        let (blocks, mut free, mut q) = (objective.data.blocks(), x.zeros_like(), x.zeros_like());
        objective.data.evaluate(&x, &blocks, Some(&mut q))?;
        objective.penalty.add_gradient(&x, &mut q);
        objective.penalty.bounds.mark_free(&x, &q, &mut free);
        q.fill(0.0);
        let mut solver = ConjugateGradient::new(objective);
        Ledger::of(&mut solver).allocate();
        // A factor that keeps q near 1 in size, and so far from the ends of single precision.
        let factor = card.unit_weight * x.global_len() as f64;
        add_slice(&mut solver.residual, 0, factor / card.intensity, &pulled);
        solver.residual.update([&free], |residual, [free]| free * residual);
        for _ in 0..self.settings.adjoint_passes {
            let is_improving = solver.iterate(&mut q, &Metric::identity(), |direction, out| {
                objective.data.gauss_newton(&x, direction, &blocks, out)?;
                objective.penalty.add_curvature(&x, direction, out);
                out.update([&free], |out, [free]| free * out);
                Ok(())
            })?;
            if !is_improving {
                break;
            }
        }

        let mut sweep = Sweep::default();
        sweep.add(&energy.evaluate(leaves, &Var::constant(solution)).1, || picture(&q, -factor / card.unit_weight));
        Ok((loss, sweep.finish()))
    }

    /// UAR's generator (Mukherjee, Carioni, Öktem and Schönlieb, 2021): the data term plus the
    /// weighted critic, at G(y). It also returns G(y).
    fn generate(
        &mut self,
        network: &Network,
        critic: &Critic,
        card: &Card,
        leaves: &[Var],
    ) -> Result<(f64, Gradients, Tensor)> {
        let generator = network.reconstructor.as_ref().expect("UAR has a generator");
        let output = self.scanner.with_input(card, |input| generator.apply(leaves, input, &card.sizes))?;
        let (x, term) = (self.field(&output, card), &mut self.scanner.objective.data);
        let mut gradient = x.zeros_like();
        let misfit = term.evaluate(&x, &term.blocks(), Some(&mut gradient))? / (card.unit_weight * card.intensity);
        let (made, weight) = (output.tensor(), self.settings.critic_weight);
        let (score, slope) = critic.evaluate(&network.leaves(false), &Var::constant(made.clone()));
        let scale = (made.len() as f64 * card.sizes.error * weight.max(1.0)).recip();
        let mut operator = self.scanner.operator(card.signature.gain)?;
        let mut sweep = Sweep::through(&mut operator);
        sweep.add(&output, || picture(&gradient, card.unit_weight).plus(weight, &slope).scaled(scale));
        drop(output);
        Ok((scale * (misfit + weight * score), sweep.finish(), made))
    }

    /// R(clean) - R(made), plus a penalty on the excess over 1 of the root mean square of grad R at a
    /// point between them. R then approaches the distance to the clean images.
    fn criticise(
        &self,
        critic: &Critic,
        card: &Card,
        leaves: &[Var],
        [clean, mut made]: [Tensor; 2],
        random: &mut Generator,
    ) -> (f64, Vec<Gradients>) {
        let dither = (DITHER * card.sizes.error * random.random::<f64>()) as f32;
        made.iter_mut().for_each(|value| *value += dither * random.random_range(-1.0..1.0));
        let (share, len) = (random.random::<f64>(), clean.len() as f64);
        let between = Var::constant(clean.clone().scaled(share).plus(1.0 - share, &made));
        let (mut loss, mut gradients) = (0.0, Vec::new());
        for (image, sign) in [(clean, 1.0), (made, -1.0)] {
            let mut sweep = Sweep::default();
            loss += critic.score(leaves, image, sign / (len * card.sizes.error), &mut sweep);
            gradients.push(sweep.finish());
        }
        let (slope, weight) = (critic.evaluate(leaves, &between).1, self.settings.gradient_penalty);
        let size = slope.root_mean_square();
        if size > 1.0 {
            let mut sweep = Sweep::default();
            sweep.add(&slope, || slope.tensor().scaled(2.0 * weight * (size - 1.0) / (size * len)));
            loss += weight * (size - 1.0).powi(2);
            gradients.push(sweep.finish());
        }
        (loss, gradients)
    }

    /// A network's picture as a solution.
    pub(super) fn field(&self, picture: &Tensor, card: &Card) -> Field<f32> {
        let grid = self.scanner.grid();
        let mut field = Field::zeros(&grid, grid.components);
        add_slice(&mut field, 0, card.intensity, picture);
        field
    }

    /// The start for the current data, within the bounds.
    fn start(&mut self, card: &Card) -> Result<Field<f32>> {
        let start = self.scanner.with_input(card, |input| input.start.clone())?;
        let mut start = self.field(&start, card);
        self.scanner.objective.penalty.bounds.project(&mut start);
        Ok(start)
    }
}
