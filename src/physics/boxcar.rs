//! A built-in truth that differs with the seed, so that there can be many examples of it.

use rand::RngExt;

use crate::field::Field;
use crate::random::generator;
use crate::{Real, Result};

pub const NAME: &str = "box";

/// 1 inside a box and 0 outside. On each axis, its centre lies in the middle half and its width is
/// from a quarter to a half, as in Ehrhardt and Roberts (2021).
pub fn draw<T: Real>(seed: u64, x: &mut Field<T>) -> Result<()> {
    let (mut random, mut values) = (generator(seed, NAME, 0), vec![T::one()]);
    for (len, held) in x.grid().visible_shape().into_iter().zip(x.grid().visible_region()) {
        let (centre, radius) = (random.random_range(0.25..0.75), random.random_range(0.125..0.25));
        let is_inside = |i: usize| len == 1 || (i as f64 / (len - 1) as f64 - centre).abs() < radius;
        let line: Vec<_> = held.map(|i| T::of(is_inside(i).into())).collect();
        values = values.iter().flat_map(|&outer| line.iter().map(move |&inner| outer * inner)).collect();
    }
    x.set_visible(&values, 1);
    Ok(())
}
