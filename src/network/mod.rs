//! Networks on pictures: layers, their derivatives, the architectures, and files of weights.
//!
//! They work in units in which the training images peak at 1.

pub mod convolution;
mod critic;
mod graph;
mod layers;
mod operator;
mod parameters;
mod reconstructor;
mod ridge;
mod settings;
mod tensor;
mod weights;

pub use critic::Critic;
pub use graph::{Gradients, Sweep, Var};
pub use operator::{Levels, Operator, Projection, Signature, levels};
pub use parameters::Parameter;
pub use reconstructor::{Input, Reconstructor, Sizes};
pub use settings::{Architecture, CriticSettings, Family, NetworkSettings, RidgeSettings};
pub use tensor::Tensor;
pub use weights::{Card, Trained};

use self::parameters::Declared;
use self::reconstructor::{PrimalDual, ProximalGradient, Unet};
use self::ridge::Ridge;
use crate::{Result, require};

const MAX_PARAMETERS: usize = 1 << 28;

/// A learned regulariser.
pub trait Energy {
    /// Its value at `x`, and its gradient there as a network that can itself be differentiated.
    fn evaluate(&self, leaves: &[Var], x: &Var) -> (f64, Var);
}

/// An architecture with its parameters. It is a regulariser, a reconstructor or, for UAR, both.
pub struct Network {
    pub architecture: Architecture,
    pub parameters: Vec<Parameter>,
    ridge: Option<Ridge>,
    pub critic: Option<Critic>,
    pub reconstructor: Option<Box<dyn Reconstructor>>,
}

impl Network {
    /// A network whose parameters have no values yet.
    fn declare(architecture: Architecture) -> Result<Self> {
        use Family::*;
        architecture.validate()?;
        let (Architecture { model, network, components, .. }, mut list) = (&architecture, Declared::default());
        let (channels, declared) = (components[0], &mut list);
        let ridge =
            matches!(model, Crr | Wcrr).then(|| Ridge::new(&architecture.ridge, channels, *model == Crr, declared));
        let critic = matches!(model, Ar | Acr | Uar)
            .then(|| Critic::new(&architecture.critic, channels, *model == Acr, declared));
        let reconstructor: Option<Box<dyn Reconstructor>> = match model {
            Lpd | Uar => Some(Box::new(PrimalDual::new(network, *components, declared))),
            Lpg => Some(Box::new(ProximalGradient::new(network, channels, declared))),
            Unet => Some(Box::new(self::Unet::new(network, channels, declared))),
            Crr | Wcrr | Ar | Acr => None,
        };
        let network = Self { architecture, parameters: list.0, ridge, critic, reconstructor };
        require!(network.count() <= MAX_PARAMETERS, at "train", "{} parameters are past the limit of 2^28", network.count());
        Ok(network)
    }

    /// An untrained network.
    pub fn new(architecture: Architecture, seed: u64) -> Result<Self> {
        let mut network = Self::declare(architecture)?;
        network.parameters.iter_mut().for_each(|parameter| parameter.initialise(seed));
        Ok(network)
    }

    /// How many numbers it learns.
    pub fn count(&self) -> usize {
        self.parameters.iter().map(Parameter::count).sum()
    }

    pub fn energy(&self) -> Option<&dyn Energy> {
        self.ridge.as_ref().map(|ridge| ridge as &dyn Energy).or(self.critic.as_ref().map(|critic| critic as _))
    }

    /// The parameters as a graph's leaves, in their order.
    pub fn leaves(&self, are_tracked: bool) -> Vec<Var> {
        self.parameters.iter().map(|parameter| parameter.leaf(are_tracked)).collect()
    }
}
