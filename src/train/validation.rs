//! Scoring a model on the validation images, and choosing a regulariser's weight on them.

use rand::RngExt;

use super::Trainer;
use crate::Result;
use crate::field::Field;
use crate::job::metrics::{self, Metric};
use crate::network::Trained;
use crate::random::generator;

/// The most doublings of the weight that are tried, either way.
const DOUBLINGS: usize = 12;

impl Trainer {
    /// The truth, the start and the reconstruction of a validation image. If it `minimises`, the
    /// regulariser is used, after the network if there is one too.
    pub(super) fn reconstruct(&mut self, index: usize, minimises: bool) -> Result<[Field<f32>; 3]> {
        let (trained, random) = (self.trained.clone(), &mut generator(self.seed, "validation", index as u64));
        let Trained { network, card } = &*trained.borrow();
        let mut truth = self.validation.middle(&self.scanner.grid(), index, random)?;
        self.scanner.scan(&mut truth, random.random())?;
        let pictures = self.scanner.with_input(card, |input| {
            let made =
                network.reconstructor.as_ref().map(|made| made.apply(&network.leaves(false), input, &card.sizes));
            [input.start.clone(), made.map_or_else(|| input.start.clone(), |made| made.tensor())]
        })?;
        let [start, mut x] = pictures.map(|picture| self.field(&picture, card));
        self.scanner.objective.penalty.bounds.project(&mut x);
        if minimises {
            self.scanner.solve(&mut x, self.stop.passes, self.stop.tolerance)?;
        }
        Ok([truth, start, x])
    }

    pub(super) fn is_only_a_regulariser(&self) -> bool {
        self.trained.borrow().network.reconstructor.is_none()
    }

    /// The mean PSNR and SSIM. Collective.
    pub(super) fn validate(&mut self, minimises: bool) -> Result<[f64; 2]> {
        let count = self.validation.count().unwrap_or(usize::MAX).min(self.settings.validation_count);
        let (comm, mut scores) = (self.comm.clone(), vec![0.0; 2 * count]);
        let outcome = (comm.rank()..count).step_by(comm.size()).try_for_each(|index| {
            let [truth, _, x] = self.reconstruct(index, minimises)?;
            let (x, reference) = (metrics::picture(&x), metrics::picture(&truth));
            let measured = metrics::measure(&[Metric::Psnr, Metric::Ssim], truth.grid(), &x, Some(&reference), None);
            scores[2 * index..][..2].copy_from_slice(&measured);
            Ok(())
        });
        comm.agree(outcome)?;
        comm.sum_all(&mut scores);
        // A blank image has no range, and so no score.
        let scored = || scores.chunks(2).filter(|scores| scores[0].is_finite());
        Ok([0, 1].map(|metric| scored().map(|scores| scores[metric]).sum::<f64>() / scored().count() as f64))
    }

    /// Rescales the regulariser, if any, so that a weight of 1 gives the best PSNR: by doubling or halving while
    /// that helps, and then at the top of a parabola. Collective.
    pub(super) fn choose_weight(&mut self) -> Result<()> {
        if self.trained.borrow().network.energy().is_none() {
            return Ok(());
        }
        let unit = self.trained.borrow().card.unit_weight;
        let mut score = |doublings: f64| {
            self.trained.borrow_mut().card.unit_weight = unit * doublings.exp2();
            self.validate(true).map(|[psnr, _]| psnr)
        };
        let (mut middle, mut scores) = (0.0, [score(-1.0)?, score(0.0)?, score(1.0)?]);
        for _ in 0..DOUBLINGS {
            let [below, here, above] = scores;
            if above > here && above >= below {
                (middle, scores) = (middle + 1.0, [here, above, score(middle + 2.0)?]);
            } else if below > here {
                (middle, scores) = (middle - 1.0, [score(middle - 2.0)?, below, here]);
            }
        }
        let [below, here, above] = scores;
        let top = middle + ((above - below) / (2.0 * (2.0 * here - above - below))).clamp(-0.5, 0.5);
        let best = if top.is_finite() && score(top)? > here { top } else { middle };
        self.trained.borrow_mut().card.unit_weight = unit * best.exp2();
        Ok(())
    }
}
