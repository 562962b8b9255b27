//! How blocks are grouped into subsets, and in what order the subsets are visited.

use std::ops::Range;

use rand::RngExt;
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::field::{Ledger, State};
use crate::random::generator;
use crate::{Real, Result, require};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Partition {
    Contiguous,
    /// Block i is in subset i mod n.
    #[default]
    Staggered,
    Random,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Sampling {
    Cyclic,
    /// With replacement.
    Uniform,
    /// A new order for each pass.
    Shuffle,
    ShuffleOnce,
    /// Each subset as far as can be from the last few (Herman and Meyer, 1993).
    HermanMeyer,
    /// With replacement, in proportion to each subset's curvature.
    Importance,
}

/// The `[subsets]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SubsetSettings {
    /// How many subsets the blocks are dealt into. The default is the kind's: for CT, a third of the views, up
    /// to 64.
    pub count: Option<usize>,
    /// Which blocks make a subset.
    pub partition: Partition,
    /// The order of the subsets. The default is `shuffle`, but `uniform` for SAG and SAGA.
    pub sampling: Option<Sampling>,
}

impl SubsetSettings {
    /// Reads the table for a problem of this many blocks, and records the count.
    pub fn read(config: &Config, blocks: usize, preferred: usize) -> Result<Self> {
        let mut settings: Self = config.read("subsets")?;
        let count = *settings.count.get_or_insert(preferred.clamp(1, blocks));
        require!((1..=blocks).contains(&count), at "subsets.count", "must be from 1 to {blocks}, the number of blocks (views, shots, coils or ranges of rows)");
        config.record("subsets", &settings);
        Ok(settings)
    }

    /// The blocks of each subset, in increasing order.
    pub fn members(&self, blocks: Range<usize>, seed: u64) -> Vec<Vec<usize>> {
        let count = self.count.unwrap_or(1).min(blocks.len());
        let mut order: Vec<_> = blocks.collect();
        if self.partition == Partition::Random {
            order.shuffle(&mut generator(seed, "partition", 0));
        }
        let subset = |index: usize| {
            let mut members: Vec<_> = match self.partition {
                Partition::Contiguous => order[crate::parallel::share(order.len(), index, count)].to_vec(),
                Partition::Staggered | Partition::Random => order[index..].iter().copied().step_by(count).collect(),
            };
            members.sort_unstable();
            members
        };
        (0..count).map(subset).collect()
    }

    /// Each block's rank. Dealing subset after subset spreads every one over all the ranks.
    pub fn deal(&self, blocks: usize, ranks: usize, seed: u64) -> Vec<usize> {
        let mut owners = vec![0; blocks];
        for (turn, block) in self.members(0..blocks, seed).into_iter().flatten().enumerate() {
            owners[block] = turn % ranks;
        }
        owners
    }
}

/// The subsets of the current stage, and the draws from them.
pub struct Subsets {
    settings: SubsetSettings,
    pub sampling: Sampling,
    pub seed: u64,
    /// See [`crate::physics::Description::alike_blocks`].
    alike: bool,
    members: Vec<Vec<usize>>,
    /// Each subset's Lipschitz constant or squared norm, once measured.
    pub curvatures: Vec<f64>,
    draws: usize,
    /// The order of one pass, and which pass that is.
    order: (Vec<usize>, usize),
}

impl Subsets {
    /// `sampling` is the solver's default.
    pub fn new(settings: &SubsetSettings, sampling: Sampling, seed: u64, alike_blocks: bool) -> Self {
        Self {
            settings: settings.clone(),
            sampling: settings.sampling.unwrap_or(sampling),
            seed,
            alike: alike_blocks && settings.partition != Partition::Contiguous,
            members: Vec::new(),
            curvatures: Vec::new(),
            draws: 0,
            order: (Vec::new(), 0),
        }
    }

    /// The one subset that is everything.
    pub fn whole() -> Self {
        Self::new(&SubsetSettings::default(), Sampling::Cyclic, 0, false)
    }

    /// Partitions a stage's blocks.
    pub fn enter(&mut self, stage: Range<usize>) {
        self.members = self.settings.members(stage, self.seed);
        self.order.0.clear();
    }

    /// The most subsets in any stage.
    pub fn most(&self) -> usize {
        self.settings.count.unwrap_or(1)
    }

    pub fn count(&self) -> usize {
        self.members.len()
    }

    pub fn blocks(&self, subset: usize) -> &[usize] {
        &self.members[subset]
    }

    pub fn draws(&self) -> usize {
        self.draws
    }

    /// How often a subset is drawn. Dividing by it makes an estimate unbiased, whatever its size.
    pub fn probability(&self, subset: usize) -> f64 {
        match self.sampling {
            Sampling::Importance => self.curvatures[subset] / self.curvatures.iter().sum::<f64>(),
            _ => 1.0 / self.count() as f64,
        }
    }

    /// Measures each subset's curvature. Of alike subsets a few are measured, and the rest scaled.
    pub fn measure(&mut self, mut curvature: impl FnMut(&[usize]) -> Result<f64>) -> Result<()> {
        let count = self.count();
        if self.alike && count > 3 {
            let mut per_block: f64 = 0.0;
            for blocks in [0, count / 3, count - 1].map(|subset| &self.members[subset]) {
                per_block = per_block.max(curvature(blocks)? / blocks.len() as f64);
            }
            self.curvatures = self.members.iter().map(|blocks| per_block * blocks.len() as f64).collect();
        } else {
            self.curvatures = self.members.iter().map(|blocks| curvature(blocks)).collect::<Result<_>>()?;
        }
        // A subset that sees nothing must still have a step size and a probability.
        let largest = self.curvatures.iter().copied().fold(0.0, f64::max);
        require!(
            largest > 0.0 && largest.is_finite(),
            "the data do not depend on the solution: check the geometry and the weights"
        );
        self.curvatures.iter_mut().for_each(|curvature| *curvature = curvature.max(1e-6 * largest));
        Ok(())
    }

    /// The largest curvature of an unbiased estimate from one subset.
    pub fn largest_scaled_curvature(&self) -> f64 {
        (0..self.count()).map(|subset| self.curvatures[subset] / self.probability(subset)).fold(0.0, f64::max)
    }

    pub fn draw(&mut self) -> usize {
        let (draw, count) = (self.draws, self.count());
        self.draws += 1;
        let mut random = generator(self.seed, "subset", draw as u64);
        let pass = match self.sampling {
            Sampling::Cyclic => return draw % count,
            Sampling::HermanMeyer => return digit_reversed(draw % count, count),
            Sampling::Uniform => return random.random_range(0..count),
            Sampling::Importance => {
                let mut left = random.random::<f64>() * self.curvatures.iter().sum::<f64>();
                let is_reached = |curvature: &f64| {
                    left -= curvature;
                    left < 0.0
                };
                return self.curvatures.iter().position(is_reached).unwrap_or(count - 1);
            }
            Sampling::Shuffle => draw / count,
            Sampling::ShuffleOnce => 0,
        };
        if self.order.0.is_empty() || self.order.1 != pass {
            self.order = ((0..count).collect(), pass);
            self.order.0.shuffle(&mut generator(self.seed, "shuffle", pass as u64));
        }
        self.order.0[draw % count]
    }
}

/// Writes `index` in the mixed radix of `count`'s prime factors, and reverses the digits.
fn digit_reversed(mut index: usize, count: usize) -> usize {
    let (mut place, mut factor, mut reversed) = (count, 2, 0);
    while place > 1 {
        if place.is_multiple_of(factor) {
            place /= factor;
            reversed += index % factor * place;
            index /= factor;
        } else {
            factor += 1;
        }
    }
    reversed
}

impl<T: Real> State<T> for Subsets {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.count("draws", &mut self.draws);
        ledger.numbers("curvatures", &mut self.curvatures);
    }
}
