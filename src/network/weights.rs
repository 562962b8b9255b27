//! A trained network as a safetensors file, with a card in its metadata that says what it is for.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::{Architecture, Network, Signature, Sizes};
use crate::config::{Config, positive};
use crate::error::{Blame, InFile};
use crate::formats::history::FORMAT_VERSION;
use crate::{Error, Result, require};

/// The key of the metadata, whose value is JSON.
const METADATA: &str = "resolvent";
/// The most that a problem may be brighter or darker than the training images.
const LEVEL_TOLERANCE: f64 = 4.0;

/// What training measured of its images and its problem.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Card {
    /// `problem.kind`
    pub problem: String,
    /// The method that made the start, if one did.
    pub start: Option<String>,
    /// The keys that change what that method makes, with their values.
    pub start_keys: BTreeMap<String, String>,
    /// The value that the network sees as 1.
    pub intensity: f64,
    /// The images' least and greatest [`super::Levels::solution`].
    pub levels: [f64; 2],
    /// See [`super::Levels::response`].
    pub response: f64,
    /// Multiplies a regulariser's gradient, so that a weight of 1 suits the training problem.
    pub unit_weight: f64,
    pub signature: Signature,
    pub sizes: Sizes,
}

#[derive(Serialize, Deserialize)]
struct Metadata {
    format_version: u32,
    architecture: Architecture,
    card: Card,
}

pub struct Trained {
    pub network: Network,
    pub card: Card,
}

impl Trained {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (architecture, card) = (self.network.architecture.clone(), self.card.clone());
        let metadata = serde_json::to_string(&Metadata { format_version: FORMAT_VERSION, architecture, card });
        let metadata = HashMap::from([(METADATA.to_owned(), metadata.map_err(Error::run)?)]);
        let views = self.network.parameters.iter().map(|parameter| {
            let view = TensorView::new(Dtype::F32, parameter.shape.clone(), bytemuck::cast_slice(&parameter.values));
            Ok((&parameter.name, view.map_err(Error::run)?))
        });
        safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata)).map_err(Error::run)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let malformed = |cause| Error::input(format!("it is not a safetensors file: {cause}"));
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(malformed)?;
        let text = header.metadata().as_ref().and_then(|metadata| metadata.get(METADATA));
        let text =
            text.ok_or_else(|| Error::input("it records no architecture, so `resolvent train` did not write it"))?;
        let version = serde_json::from_str::<serde_json::Value>(text).map_err(Error::input)?["format_version"].as_u64();
        require!(version <= Some(FORMAT_VERSION.into()), "it was written by a later version of Resolvent");
        let Metadata { architecture, card, .. } = serde_json::from_str(text).map_err(Error::input)?;
        require!(
            card.intensity > 0.0 && card.unit_weight > 0.0 && card.response > 0.0,
            "its intensity scale is not positive"
        );
        let (mut network, tensors) =
            (Network::declare(architecture)?, SafeTensors::deserialize(bytes).map_err(malformed)?);
        for parameter in &mut network.parameters {
            let (name, shape) = (&parameter.name, &parameter.shape);
            let tensor = tensors.tensor(name).map_err(|_| Error::input(format!("it lacks the tensor {name}")))?;
            require!(tensor.dtype() == Dtype::F32 && tensor.shape() == shape, "{name} must be F32 of shape {shape:?}");
            parameter.values = bytemuck::pod_collect_to_vec(tensor.data());
            require!(
                parameter.values.iter().all(|value| parameter.range.contains(value)),
                "{name} has values that are not finite, or that its architecture does not allow"
            );
        }
        Ok(Self { network, card })
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::from_bytes(&std::fs::read(path).reading(path)?).reading(path)
    }

    /// The `weights` of the `table` of a config, for a solution with these `components` that is
    /// `scale` times as bright as the training images.
    pub fn for_problem(config: &Config, table: &str, scale: f64, components: usize) -> Result<Self> {
        let key = format!("{table}.weights");
        require!(config.has(&key), at key, "is missing; name the .safetensors file that `resolvent train` wrote");
        positive(&format!("{table}.scale"), scale)?;
        let mut trained = Self::read(&config.input(&key, &config.read::<String>(&key)?)?).at(&key)?;
        let words = |parts: usize| if parts == 1 { "real" } else { "complex" };
        let own = trained.network.architecture.components[0];
        require!(own == components, at key, "they were trained on {} images, and the solution is {}", words(own), words(components));
        let Card { intensity, levels: [low, high], unit_weight, .. } = &mut trained.card;
        [intensity, low, high, unit_weight].into_iter().for_each(|size| *size *= scale);
        Ok(trained)
    }
}

impl Card {
    /// [`Card::start_keys`] for a config and the name of its loss, which FBP is robust under if it is.
    pub fn start_keys(config: &Config, loss: &str) -> BTreeMap<String, String> {
        let filter = config.word("problem.filter").map(|filter| ("problem.filter".to_owned(), filter));
        filter.into_iter().chain([("loss.kind".to_owned(), loss.to_owned())]).collect()
    }

    /// Refuses a problem of this [`super::Levels::solution`] if its values are unlike the training images'.
    pub fn check_level(&self, level: f64, table: &str) -> Result<()> {
        let [low, high] = self.levels;
        require!(
            level >= low / LEVEL_TOLERANCE && level <= high * LEVEL_TOLERANCE,
            at format!("{table}.weights"),
            "these data point to values {0:.3e} times those that the weights expect. If only the units differ, multiply \
             {table}.scale (default 1) by about {0:.2e}",
            level / (low * high).sqrt()
        );
        Ok(())
    }
}
