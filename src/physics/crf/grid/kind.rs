//! What a grid adds to a job, and the denoising of new images.

use super::images::Images;
use super::{FEATURES, SHARED, Settings, belief};
use crate::config::Config;
use crate::error::Blame;
use crate::field::{Data, Field};
use crate::formats::Array;
use crate::loss::scale::ScaleRule;
use crate::physics::regression::defaults::{suggest_l2, suggest_solver};
use crate::physics::regression::fit::{Applied, DATA, Predictions, everywhere, held_out};
use crate::physics::{Attachment, Contents, Fit, Kind, Model};
use crate::{Result, refuse};

/// Each pixel's more probable value, 0 or 1.
fn denoise(weights: &[f64], noisy: &[f64], width: usize) -> Vec<f64> {
    let field: Vec<_> = noisy.iter().map(|value| weights[0] + weights[1] * value).collect();
    let shares = belief::marginals(&field, width, |i, j| weights[2] + weights[3] * (noisy[i] - noisy[j]).abs());
    shares.into_iter().map(|share| f64::from(share > 0.5)).collect()
}

fn mistakes(guess: &[f64], clean: &[f64]) -> f64 {
    guess.iter().zip(clean).filter(|(guess, clean)| guess != clean).count() as f64
}

pub struct Denoiser {
    /// The mean of the noisy training pixels that are off, and of those that are on.
    pub means: [f64; 2],
    /// The held-out images' shape, and this rank's share of the noisy and the clean ones.
    pub test_shape: Option<[usize; 3]>,
    pub test: Vec<(Vec<f64>, Vec<f64>)>,
}

impl Denoiser {
    /// The baseline: each pixel alone, by the nearer mean.
    fn threshold(&self, noisy: &[f64]) -> Vec<f64> {
        noisy.iter().map(|value| f64::from((value - self.means[1]).abs() < (value - self.means[0]).abs())).collect()
    }
}

impl Kind<f64> for Denoiser {
    fn suggest(&mut self, config: &Config, _: &mut Model<f64>, _: &Data<f64>) -> Result<ScaleRule> {
        suggest_l2(config, 1.0);
        suggest_solver(config, FEATURES.len(), None);
        Ok(ScaleRule::default())
    }

    fn metrics(&mut self, x: &Field<f64>) -> Result<Vec<(String, f64)>> {
        let Some([count, height, width]) = self.test_shape else { return Ok(Vec::new()) };
        let weights = everywhere(x);
        let rate = |guess: &dyn Fn(&[f64]) -> Vec<f64>| {
            let own = self.test.iter().map(|(noisy, clean)| mistakes(&guess(noisy), clean)).sum();
            x.grid().comm.sum(own) / (count * height * width) as f64
        };
        Ok(held_out(vec![
            ("error".into(), rate(&|noisy| denoise(&weights, noisy, width))),
            ("threshold_error".into(), rate(&|noisy| self.threshold(noisy))),
        ]))
    }

    fn attachments(&mut self, _: &mut Model<f64>, _: Fit<'_, f64>, x: &Field<f64>) -> Result<Vec<Attachment>> {
        let mut parts = vec![("model/features", Contents::Texts(FEATURES.map(String::from).into()))];
        if let (Some([_, height, width]), Some((noisy, clean)), true) =
            (self.test_shape, self.test.first(), x.grid().comm.is_root())
        {
            let pictures = [
                ("preview/noisy", noisy.clone()),
                ("preview/thresholded", self.threshold(noisy)),
                ("preview/denoised", denoise(x.unknowns(), noisy, width)),
                ("preview/clean", clean.clone()),
            ];
            parts.extend(pictures.map(|(name, values)| (name, Contents::Numbers(vec![height, width], values))));
        }
        Ok(parts.into_iter().map(|(name, contents)| Attachment { name: name.into(), contents }).collect())
    }
}

pub fn apply(config: &Config, weights: &[f64]) -> Result<Applied> {
    let mut settings: Settings = config.read_without("problem", &SHARED)?;
    if weights.len() != FEATURES.len() {
        refuse!("the result's solution is not that of a grid");
    }
    let images = Images::open(config, DATA, &mut settings.generated, true, config.read("seed")?)?;
    let (mut denoised, mut wrong) = (Vec::new(), 0.0);
    for image in 0..images.shape[0] {
        let (noisy, clean) = images.read(image).at(DATA[0])?;
        let guess = denoise(weights, &noisy, images.shape[2]);
        wrong += mistakes(&guess, &clean);
        denoised.extend(guess);
    }
    Ok(Applied {
        scores: images.clean.iter().map(|_| ("error".into(), wrong / denoised.len() as f64)).collect(),
        predictions: Predictions::Images(Array::from_values(images.noisy.shape(), 1, denoised)?),
    })
}
