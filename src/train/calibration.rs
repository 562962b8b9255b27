//! Measuring the images and the problem, so that a network sees numbers near 1 whatever their units.

use super::lessons::picture;
use super::scanner::Scanner;
use crate::config::Config;
use crate::field::Field;
use crate::network::{Card, Input, Operator, Projection, Tensor, levels};
use crate::regulariser::learned::add_slice;
use crate::{Result, require};

const IMAGES: u64 = 16;
const POWER_ITERATIONS: usize = 20;
/// With little or no noise, the unit weight is this much of the data term's gradient at the start.
const NOISELESS: f64 = 2e-3;

/// `scan(scanner, index)` simulates a training image, and returns it.
pub fn calibrate(
    config: &Config,
    scanner: &mut Scanner,
    scan: impl Fn(&mut Scanner, u64) -> Result<Field<f32>>,
) -> Result<Card> {
    let (problem, start) = (config.word("problem.kind").unwrap_or_default(), scanner.start.clone());
    let mut card = Card { problem, start, intensity: 1.0, levels: [f64::INFINITY, 0.0], ..Card::default() };
    card.start_keys = Card::start_keys(config, scanner.objective.data.loss.traits().name);
    card.signature = scanner.operator(1.0)?.signature();
    require!(card.signature.gain > 0.0, at "problem", "the data do not see the middle of the picture");
    [card.sizes.norm_squared, card.sizes.pulled] = gains(&mut scanner.operator(card.signature.gain)?);

    let mut means = [0.0; 6];
    for index in 0..IMAGES {
        let truth = scan(scanner, index)?;
        let clean = picture(&truth, 1.0);
        let (data, residual, start) = scanner.with_input(&card, |Input { projection, data, start }| {
            // A start may fit the data exactly, and later stages leave the noise.
            let [a, b] = [&*start, &clean].map(|x| projection.forward(x).plus(-1.0, data).root_mean_square());
            (data.root_mean_square(), a.max(b), start.clone())
        })?;
        let (term, mut x) = (&mut scanner.objective.data, truth.zeros_like());
        add_slice(&mut x, 0, 1.0, &start);
        let [at_truth, at_start] = [&truth, &x].map(|x| {
            let mut gradient = x.zeros_like();
            term.evaluate(x, &term.blocks(), Some(&mut gradient))
                .map(|_| gradient.norm() / (x.global_len() as f64).sqrt())
        });
        let error = start.plus(-1.0, &clean).root_mean_square();
        let measured = [truth.max_modulus(), data, residual, error, at_truth?, at_start?];
        means.iter_mut().zip(measured).for_each(|(mean, value)| *mean += value / IMAGES as f64);
        let measured = levels(&mut term.model, &term.data)?;
        card.response = measured.response;
        if truth.max_modulus() > 0.0 {
            card.levels = [card.levels[0].min(measured.solution), card.levels[1].max(measured.solution)];
        }
    }
    let [peak, data, residual, error, at_truth, at_start] = means;
    require!(peak > 0.0, at "train.images", "are all zero");
    require!(error > 1e-5 * peak, at "simulate", "the data give the images back exactly, so there is nothing to learn; add noise");
    card.intensity = peak;
    card.unit_weight = at_truth.max(NOISELESS * at_start).max(1e-4 * error * card.signature.gain.powi(2));
    (card.sizes.data, card.sizes.residual, card.sizes.error) =
        (data / peak, residual.max(0.1 * error) / peak, error / peak);
    Ok(card)
}

/// |A|^2, and the root mean square of white noise that is pulled back.
fn gains(operator: &mut Operator<'_, f32>) -> [f64; 2] {
    let signs = |shape| {
        Tensor::collect(shape, (0u64..).map(|i| (xxhash_rust::xxh3::xxh3_64(&i.to_le_bytes()) & 2) as f32 - 1.0))
    };
    let (mut vector, mut norm) = (signs(operator.picture_shape()).updated([], |sign, []| 1.0 + sign / 2.0), 1.0);
    for _ in 0..POWER_ITERATIONS {
        let predicted = operator.forward(&vector);
        let image = operator.back(&predicted);
        norm = image.root_mean_square() / vector.root_mean_square();
        vector = image.scaled(norm.recip());
    }
    let white = signs(operator.observed(1.0).shape());
    [norm, operator.back(&white).root_mean_square()]
}
