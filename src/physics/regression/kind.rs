//! What regression adds to a job: defaults, held-out scores, and the names that `apply` needs.

use super::dataset::Features;
use super::defaults::{l2_weight, suggest_l2, suggest_solver};
use super::design::{pull_back, score};
use super::fit::{everywhere, held_out};
use super::matrix::Matrix;
use super::targets::Target;
use crate::Result;
use crate::config::Config;
use crate::field::{Data, Field};
use crate::formats::sparse::Sparse;
use crate::loss::scale::ScaleRule;
use crate::physics::{Attachment, Contents, Fit, Kind, Model};

pub struct Regression {
    pub target: Target,
    pub features: Features,
    /// The least and the largest entries of the diagonal of A'A that are not zero.
    pub diagonal: [f64; 2],
    /// This rank's held-out rows, and their codes.
    pub test: Option<(Matrix, Vec<f64>)>,
    /// The whole matrix, on rank 0 of a simulation.
    pub simulated: Option<Sparse>,
}

impl Regression {
    /// The scores of this rank's held-out rows. Collective.
    fn test_scores(&self, x: &Field<f64>) -> Vec<f64> {
        let Some((matrix, codes)) = &self.test else { return Vec::new() };
        let mut scores = vec![0.0; codes.len() * self.target.outputs()];
        score(matrix, 0..codes.len(), self.target.outputs(), &everywhere(x), &mut scores);
        scores
    }
}

impl Kind<f64> for Regression {
    fn suggest(&mut self, config: &Config, model: &mut Model<f64>, _: &Data<f64>) -> Result<ScaleRule> {
        let is_numeric = self.target.classes().is_empty();
        if !is_numeric {
            suggest_l2(config, 1.0);
        }
        let [least, peak] = self.diagonal;
        // The l2 term's share of the diagonal. A classifier's curvature falls as it grows sure, which
        // leaves that term a larger share at the optimum than at the start.
        let floor = l2_weight(config) * if is_numeric { 1.0 } else { 100.0 };
        suggest_solver(config, model.grid().voxels(), Some(floor.max(1e-3 * least) / peak));
        config.default("stop.tolerance", if is_numeric { 1e-6 } else { 1e-4 });
        config.default("stop.passes", 2000.0);
        Ok(ScaleRule { shrink: 0.5, ..ScaleRule::default() })
    }

    fn metrics(&mut self, x: &Field<f64>) -> Result<Vec<(String, f64)>> {
        let Some((_, codes)) = &self.test else { return Ok(Vec::new()) };
        Ok(held_out(self.target.judge(self.test_scores(x), codes, &x.grid().comm)))
    }

    fn validation(&mut self, x: &Field<f64>, gradient: Option<&mut Field<f64>>) -> Option<Vec<f64>> {
        let ((matrix, codes), mut scores) = (self.test.as_ref()?, self.test_scores(x));
        let residuals = self.target.residuals(&mut scores, codes);
        if let Some(gradient) = gradient {
            let mut whole = vec![0.0; x.grid().voxels()];
            pull_back(matrix, 0..codes.len(), self.target.outputs(), &scores, &mut whole);
            x.grid().comm.sum_to_root(&mut whole);
            gradient.unknowns_mut().iter_mut().zip(whole).for_each(|(out, value)| *out = value);
        }
        Some(residuals)
    }

    fn attachments(&mut self, _: &mut Model<f64>, _: Fit<'_, f64>, _: &Field<f64>) -> Result<Vec<Attachment>> {
        let lists = [("model/classes", self.target.classes()), ("model/features", &self.features.names)];
        let attach = |(name, texts): (&str, &[String])| Attachment {
            name: name.into(),
            contents: Contents::Texts(texts.to_vec()),
        };
        Ok(lists.into_iter().filter(|(_, texts)| !texts.is_empty()).map(attach).collect())
    }

    fn write_geometry(&self, file: &hdf5::File) -> Result<()> {
        self.simulated.iter().try_for_each(|matrix| matrix.write(&file.create_group("matrix")?))
    }
}
