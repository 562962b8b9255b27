//! Stacks of noisy images and their clean, binary originals.

use rand::RngExt;
use rand_distr::StandardNormal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::error::Blame;
use crate::field::blur;
use crate::formats::{Array, ArraySpec};
use crate::physics::regression::fit::GENERATED;
use crate::random::generator;
use crate::{Result, require};

const MAX_PIXELS: usize = 1 << 28;
/// The width of the blur that makes noise into blobs, in pixels.
const BLOB: f64 = 4.0;

/// The `[problem.generated]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Generated {
    /// Images to fit.
    pub images: usize,
    /// Held-out images.
    pub test_images: usize,
    /// Pixels along each side.
    pub side: usize,
    /// The standard deviation of the noise on pixels of 0 and 1.
    pub noise: f64,
}

impl Default for Generated {
    fn default() -> Self {
        Self { images: 50, test_images: 10, side: 64, noise: 0.5 }
    }
}

impl Generated {
    fn draw(&self, seed: u64, is_test: bool) -> Result<Images> {
        let (count, side) = (if is_test { self.test_images } else { self.images }, self.side);
        let pixels = count.saturating_mul(side).saturating_mul(side);
        require!(side >= 16 && (1..=MAX_PIXELS).contains(&pixels), at "problem.generated", "must have a side of at least 16, and from 1 to {MAX_PIXELS} pixels");
        require!(self.noise >= 0.0 && self.noise.is_finite(), at "problem.generated.noise", "must not be negative");
        let mut random = generator(seed, "images", u64::from(is_test));
        let mut clean: Vec<f64> = (0..pixels).map(|_| random.sample(StandardNormal)).collect();
        clean.chunks_mut(side * side).for_each(|image| blur::gaussian(image, &[side; 2], &[BLOB; 2]));
        clean.iter_mut().for_each(|value| *value = f64::from(*value > 0.0));
        let noisy = clean.iter().map(|value| value + self.noise * random.sample::<f64, _>(StandardNormal)).collect();
        let array = |values| Array::from_values(&[count, side, side], 1, values);
        Ok(Images { noisy: array(noisy)?, clean: Some(array(clean)?), shape: [count, side, side] })
    }
}

pub struct Images {
    pub noisy: Array,
    pub clean: Option<Array>,
    /// (image, y, x)
    pub shape: [usize; 3],
}

impl Images {
    pub fn open(
        config: &Config,
        [key, labels_key]: [&str; 2],
        generated: &mut Option<Generated>,
        is_new: bool,
        seed: u64,
    ) -> Result<Self> {
        let spec: ArraySpec = config.read(key)?;
        if spec.word() == Some(GENERATED) {
            return generated.get_or_insert_default().draw(seed, is_new);
        }
        let noisy = spec.open(config, key)?;
        let axes = noisy.shape().len();
        require!(matches!(axes, 2 | 3) && noisy.components() == 1, at key, "must be real, as (y, x) or (image, y, x), but its shape is {:?}", noisy.shape());
        let clean = config.optional::<ArraySpec>(labels_key)?.map(|spec| spec.open(config, labels_key)).transpose()?;
        if let Some(clean) = &clean {
            require!(clean.shape() == noisy.shape() && clean.components() == 1, at labels_key, "has shape {:?}, but the noisy images have {:?}", clean.shape(), noisy.shape());
        }
        let shape = [if axes == 3 { noisy.shape()[0] } else { 1 }, noisy.shape()[axes - 2], noisy.shape()[axes - 1]];
        Ok(Self { noisy: noisy.over_white().at(key)?, clean, shape })
    }

    /// One noisy image, and its clean one, if there is any, as 0 and 1.
    pub fn read(&self, image: usize) -> Result<(Vec<f64>, Vec<f64>)> {
        let plane =
            |array: &Array| if array.shape().len() == 3 { array.read_plane::<f64>(image) } else { array.read_all() };
        let clean = self.clean.as_ref().map_or(Ok(Vec::new()), plane)?;
        let (low, high) = clean
            .iter()
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &value| (low.min(value), high.max(value)));
        require!(
            low == high || clean.iter().all(|&value| value == if value > 0.0 { high } else { low }),
            "clean image {image} is not binary: it must have one value above zero, and one that is not"
        );
        Ok((plane(&self.noisy)?, clean.into_iter().map(|value| f64::from(value > 0.0)).collect()))
    }
}
