//! Networks that turn data into a picture. Each starts from the direct reconstruction, and returns
//! it unchanged until it has been trained.

use serde::{Deserialize, Serialize};

use super::operator::Projection;
use super::parameters::{Declared, Layer, Start, UNBOUNDED};
use super::settings::NetworkSettings;
use super::{Tensor, Var};

const LEAK: f32 = 0.1;

/// Typical sizes in the training problem. Dividing by them gives every layer inputs of about 1.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sizes {
    /// The root mean squares of the data, of the start's residual, and of the start's error.
    pub data: f64,
    pub residual: f64,
    pub error: f64,
    /// That of white noise of size 1, pulled back.
    pub pulled: f64,
    /// |A|^2
    pub norm_squared: f64,
}

/// One problem to reconstruct.
pub struct Input<'a> {
    pub projection: &'a mut dyn Projection,
    pub data: Tensor,
    pub start: Tensor,
}

pub trait Reconstructor {
    fn apply(&self, leaves: &[Var], input: &mut Input<'_>, sizes: &Sizes) -> Var;

    /// How often it goes to the data and back.
    fn passes(&self) -> usize;
}

/// Convolutions with rectifiers between them.
struct Block(Vec<Layer>);

impl Block {
    fn new(name: &str, channels: &[usize], kernel: usize, last: Start, declared: &mut Declared) -> Self {
        let layer = |index: usize| {
            let start = if index + 2 == channels.len() { last } else { Start::Random(1.0) };
            declared.layer(&format!("{name}.{index}"), [channels[index], channels[index + 1]], kernel, start)
        };
        Self((0..channels.len() - 1).map(layer).collect())
    }

    /// A stage's block, of the width and depth that the settings give.
    fn stage(name: &str, ends: [usize; 2], settings: &NetworkSettings, last: Start, declared: &mut Declared) -> Self {
        let channels = [&ends[..1], &vec![settings.width; settings.layers - 1], &ends[1..]].concat();
        Self::new(name, &channels, settings.kernel, last, declared)
    }

    fn apply(&self, leaves: &[Var], x: Var, last_leak: f32) -> Var {
        let leak = |index: usize| if index + 1 == self.0.len() { last_leak } else { LEAK };
        self.0.iter().enumerate().fold(x, |x, (index, layer)| layer.apply(leaves, &x, leak(index)))
    }
}

/// Learned primal-dual (Adler and Öktem, 2018). Each stage takes
///
/// ```text
/// h <- h + dual(h, A f[1] - y, y)        f <- f + primal(f, A' h[0])
/// ```
///
/// and the answer is f[0]. A complex entry is two channels.
pub(super) struct PrimalDual {
    stages: Vec<[Block; 2]>,
    primal: usize,
    dual: usize,
}

impl PrimalDual {
    pub fn new(settings: &NetworkSettings, [channels, data]: [usize; 2], declared: &mut Declared) -> Self {
        let (primal, dual) = (settings.primal_channels * channels, settings.dual_channels * data);
        let stage = |index: usize| {
            [
                Block::stage(&format!("dual.{index}"), [dual + 2 * data, dual], settings, Start::Random(0.5), declared),
                Block::stage(
                    &format!("primal.{index}"),
                    [primal + channels, primal],
                    settings,
                    Start::Constant(0.0),
                    declared,
                ),
            ]
        };
        Self { stages: (0..settings.stages).map(stage).collect(), primal, dual }
    }
}

impl Reconstructor for PrimalDual {
    fn apply(&self, leaves: &[Var], Input { projection, data, start }: &mut Input<'_>, sizes: &Sizes) -> Var {
        let ([channels, rows, columns], [parts, views, bins]) = (start.shape(), data.shape());
        let mut f = Var::constant(Tensor::collect([self.primal, rows, columns], start.iter().copied().cycle()));
        let mut h = Var::constant(Tensor::filled([self.dual, views, bins], 0.0));
        let y = Var::constant(data.clone().scaled(sizes.data.recip()));
        let evaluated = channels.min(self.primal - channels);
        for [dual, primal] in &self.stages {
            let predicted = f.channels(evaluated..evaluated + channels).project(*projection, sizes.residual.recip());
            let residual = predicted.plus(-sizes.data / sizes.residual, &y);
            h = h.plus(1.0, &dual.apply(leaves, Var::stack([&h, &residual, &y]), 1.0));
            let pulled = h.channels(0..parts).project_back(*projection, sizes.error / sizes.pulled);
            f = f.plus(sizes.error, &primal.apply(leaves, Var::stack([&f, &pulled]), 1.0));
        }
        f.channels(0..channels)
    }

    fn passes(&self) -> usize {
        self.stages.len()
    }
}

/// Learned proximal gradient: z = x - t A'(A x - y) / |A|^2, then x <- z + prox(z), with a step t
/// and a block of its own in each stage.
pub(super) struct ProximalGradient(Vec<(usize, Block)>);

impl ProximalGradient {
    pub fn new(settings: &NetworkSettings, channels: usize, declared: &mut Declared) -> Self {
        let stage = |index: usize| {
            (
                declared.array(format!("step.{index}"), &[1], Start::Constant(0.0), UNBOUNDED, 30.0),
                Block::stage(&format!("prox.{index}"), [channels; 2], settings, Start::Constant(0.0), declared),
            )
        };
        Self((0..settings.stages).map(stage).collect())
    }
}

impl Reconstructor for ProximalGradient {
    fn apply(&self, leaves: &[Var], Input { projection, data, start }: &mut Input<'_>, sizes: &Sizes) -> Var {
        let y = Var::constant(data.clone());
        self.0.iter().fold(Var::constant(start.clone()), |x, (step, prox)| {
            let residual = x.project(*projection, 1.0).plus(-1.0, &y);
            let z = x.plus(-1.0, &residual.project_back(*projection, sizes.norm_squared.recip()).times(&leaves[*step]));
            z.plus(sizes.error, &prox.apply(leaves, z.clone(), 1.0))
        })
    }

    fn passes(&self) -> usize {
        self.0.len()
    }
}

/// A U-Net that corrects the start (Jin, McCann, Froustey and Unser, 2017). Each level halves the
/// picture and doubles the width.
pub(super) struct Unet {
    down: Vec<Block>,
    up: Vec<Block>,
    last: Layer,
}

impl Unet {
    pub fn new(settings: &NetworkSettings, channels: usize, declared: &mut Declared) -> Self {
        let width = |level: usize| settings.width << level;
        let mut block = |name: String, inputs: usize, level: usize| {
            Block::new(&name, &[inputs, width(level), width(level)], settings.kernel, Start::Random(1.0), declared)
        };
        let down = (0..settings.levels)
            .map(|level| block(format!("down.{level}"), level.checked_sub(1).map_or(channels, width), level))
            .collect();
        let up = (0..settings.levels - 1).map(|level| block(format!("up.{level}"), 3 * width(level), level)).collect();
        Self { down, up, last: declared.layer("last", [width(0), channels], settings.kernel, Start::Constant(0.0)) }
    }

    fn level(&self, leaves: &[Var], x: Var, level: usize) -> Var {
        let here = self.down[level].apply(leaves, x, LEAK);
        let Some(up) = self.up.get(level) else { return here };
        let below = self.level(leaves, here.halve(), level + 1).double(&here);
        up.apply(leaves, Var::stack([&here, &below]), LEAK)
    }
}

impl Reconstructor for Unet {
    fn apply(&self, leaves: &[Var], input: &mut Input<'_>, sizes: &Sizes) -> Var {
        let start = Var::constant(input.start.clone());
        start.plus(sizes.error, &self.last.apply(leaves, &self.level(leaves, start.clone(), 0), 1.0))
    }

    fn passes(&self) -> usize {
        0
    }
}
