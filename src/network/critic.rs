//! Adversarial regularisers: AR (Lunz, Öktem and Schönlieb, 2018) and its convex form ACR
//! (Mukherjee and others, 2020).
//!
//! R(x) is the sum of the last layer's activations, over channels and pixels, so it takes a picture
//! of any size and is never negative.
//!
//! AR sees only differences, has no biases, and ends in a modulus, so it is least on a flat picture
//! and grows along every ray from there. With biases, a solver that runs to convergence finds
//! stripes that score better than any image. In ACR every layer sees x, the filters between layers
//! are non-negative, and an l1 norm of filtered differences and a small l2 term are added.

use super::parameters::{Declared, Layer, Start};
use super::settings::CriticSettings;
use super::tensor::sum;
use super::{Energy, Sweep, Tensor, Var};

const LEAK: f32 = 0.2;

/// A convex function of slope `below` on the left and 1 on the right, joined by a parabola within
/// `width` of zero, so that a solver has a continuous gradient to work with.
#[derive(Clone, Copy)]
struct Bend {
    below: f32,
    width: f32,
}

impl Bend {
    /// How far through the parabola `t` is, from 0 to 1.
    #[inline(always)]
    fn progress(self, t: f32) -> f32 {
        (t * (0.5 / self.width) + 0.5).clamp(0.0, 1.0)
    }

    #[inline(always)]
    fn value(self, t: f32) -> f32 {
        let progress = self.progress(t);
        self.below * t + (1.0 - self.below) * progress * (t + self.width * (1.0 - progress))
    }

    #[inline(always)]
    fn slope(self, t: f32) -> f32 {
        self.below + (1.0 - self.below) * self.progress(t)
    }

    #[inline(always)]
    fn curvature(self, t: f32) -> f32 {
        if t.abs() < self.width { (1.0 - self.below) * (0.5 / self.width) } else { 0.0 }
    }

    fn apply(self, t: &Var) -> Var {
        Var::derived(Tensor::map([t], move |[t]| self.value(t)), [t], move |pulled, _, [t], sweep| {
            sweep.add(t, || pulled.updated([t], move |pulled, [t]| pulled * self.slope(t)));
        })
    }

    /// The gradient of the function's sum over `t`.
    fn slopes(self, t: &Var) -> Var {
        Var::derived(Tensor::map([t], move |[t]| self.slope(t)), [t], move |pulled, _, [t], sweep| {
            sweep.add(t, || pulled.updated([t], move |pulled, [t]| pulled * self.curvature(t)));
        })
    }

    /// The chain rule through [`Bend::apply`], as a step of a network.
    fn back(self, t: &Var, above: &Var) -> Var {
        let value = Tensor::map([t, above], move |[t, above]| above * self.slope(t));
        Var::derived(value, [t, above], move |pulled, _, [t, above], sweep| {
            sweep.add(t, || {
                Tensor::map([t, above, &pulled], move |[t, above, pulled]| pulled * above * self.curvature(t))
            });
            sweep.add(above, || pulled.updated([t], move |pulled, [t]| pulled * self.slope(t)));
        })
    }
}

pub struct Critic {
    /// Each layer's filters on the one before, and in ACR on x.
    layers: Vec<(Layer, Option<Layer>)>,
    bank: Option<Layer>,
    l2: f64,
    width: f32,
}

/// What goes into each layer's activation, and into the filter bank's.
struct Responses {
    layers: Vec<Var>,
    bank: Option<Var>,
}

impl Critic {
    pub(super) fn new(settings: &CriticSettings, channels: usize, is_convex: bool, declared: &mut Declared) -> Self {
        let CriticSettings { width, kernel, .. } = *settings;
        let mut layer = |index: usize| {
            let name = format!("critic.{index}");
            match (is_convex, index) {
                (false, 0) => (declared.filters(&name, [2 * channels, width], kernel, Start::Narrow(0.7)), None),
                (false, _) => (declared.filters(&name, [width, width], kernel, Start::Random(1.0)), None),
                (true, 0) => (declared.layer(&name, [channels, width], kernel, Start::Balanced(1.0)), None),
                (true, _) => (
                    declared.layer(&name, [width, width], kernel, Start::Averaging),
                    Some(declared.filters(&format!("{name}.input"), [channels, width], kernel, Start::Balanced(0.1))),
                ),
            }
        };
        let layers = (0..settings.layers).map(&mut layer).collect();
        let bank = is_convex.then(|| {
            let start = Start::Narrow(1.0 / settings.filters as f32);
            declared.filters("critic.bank", [2 * channels, settings.filters], settings.filter_kernel, start)
        });
        Self { layers, bank, l2: if is_convex { settings.l2 } else { 0.0 }, width: settings.smoothing as f32 }
    }

    fn is_convex(&self) -> bool {
        self.bank.is_some()
    }

    fn activation(&self, layer: usize) -> Bend {
        let last = if self.is_convex() { 0.0 } else { -1.0 };
        Bend { below: if layer + 1 == self.layers.len() { last } else { LEAK }, width: self.width }
    }

    /// The bank's filters are small, as they are many, so its parabola is narrow to match.
    fn modulus(&self, responses: &Tensor) -> Bend {
        Bend { below: -1.0, width: self.width / responses.shape()[0] as f32 }
    }

    fn respond(&self, leaves: &[Var], x: &Var) -> Responses {
        let mut layers: Vec<Var> = Vec::new();
        for (index, (layer, direct)) in self.layers.iter().enumerate() {
            let input = match layers.last() {
                Some(last) => self.activation(index - 1).apply(last),
                None if self.is_convex() => x.clone(),
                None => x.differences(),
            };
            let response = layer.apply(leaves, &input, 1.0);
            layers.push(direct.iter().fold(response, |sum, direct| sum.plus(1.0, &direct.apply(leaves, x, 1.0))));
        }
        Responses { layers, bank: self.bank.map(|bank| bank.apply(leaves, &x.differences(), 1.0)) }
    }

    /// The responses that are summed, each with its function.
    fn terms<'a>(&self, responses: &'a Responses) -> impl Iterator<Item = (Bend, &'a Var)> {
        let last = responses.layers.len() - 1;
        let bank = responses.bank.as_ref().map(|bank| (self.modulus(bank), bank));
        std::iter::once((self.activation(last), &responses.layers[last])).chain(bank)
    }

    fn value(&self, responses: &Responses, x: &Var) -> f64 {
        let terms = self.terms(responses).map(|(bend, t)| sum([t], move |[t]| bend.value(t)));
        terms.sum::<f64>() + self.l2 * x.dot(x) / 2.0
    }

    /// Returns `factor` R(`x`), and starts its gradient in the parameters on `sweep`.
    pub fn score(&self, leaves: &[Var], x: Tensor, factor: f64, sweep: &mut Sweep<'_>) -> f64 {
        let x = Var::constant(x);
        let responses = self.respond(leaves, &x);
        for (bend, t) in self.terms(&responses) {
            sweep.add(t, || Tensor::map([t], move |[t]| factor as f32 * bend.slope(t)));
        }
        factor * self.value(&responses, &x)
    }
}

impl Energy for Critic {
    fn evaluate(&self, leaves: &[Var], x: &Var) -> (f64, Var) {
        let responses = self.respond(leaves, x);
        let (mut parts, mut above) = (Vec::new(), None);
        for (index, ((layer, direct), t)) in self.layers.iter().zip(&responses.layers).enumerate().rev() {
            let bend = self.activation(index);
            let pulled = above.map_or_else(|| bend.slopes(t), |above| bend.back(t, &above));
            parts.extend(direct.map(|direct| direct.back(leaves, &pulled)));
            above = Some(layer.back(leaves, &pulled));
        }
        let bank = self.bank.zip(responses.bank.as_ref());
        parts.extend(bank.map(|(bank, t)| bank.back(leaves, &self.modulus(t).slopes(t)).differences_back()));
        let first = above.expect("a critic has layers");
        let first = if self.is_convex() { first.plus(self.l2, x) } else { first.differences_back() };
        (self.value(&responses, x), parts.iter().fold(first, |sum, part| sum.plus(1.0, part)))
    }
}
