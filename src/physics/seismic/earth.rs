//! Models of the earth: the built-in one, reading the user's, and refusing those that cannot be right.

use super::mesh::Region;
use crate::config::Config;
use crate::error::Blame;
use crate::formats::ArraySpec;
use crate::{Result, require};

/// The built-in earth, and a start for it that has only its trend with depth.
pub const NAMES: [&str; 2] = ["faulted", "trend"];
/// The built-in earth's shape, if nothing gives one.
pub const SHAPE: [usize; 2] = [61, 161];
/// With fewer points a wavelength than this, the stencil's waves are plainly wrong.
pub const FEWEST_POINTS: f64 = 3.5;
/// No rock, soil or fluid is slower, in m/s, and none is faster in km/s.
const SLOWEST: f64 = 20.0;

/// Water over folded layers, cut by a dipping fault, with a slow lens. It fills any grid.
pub fn built_in(name: &str, [nz, nx]: [usize; 2]) -> Vec<f64> {
    const SEA_FLOOR: f64 = 0.1;
    const LAYERS: [(f64, f64); 7] =
        [(0.0, 1750.0), (0.22, 2050.0), (0.35, 1950.0), (0.46, 2500.0), (0.6, 2350.0), (0.71, 2900.0), (0.85, 3200.0)];
    let velocity = |entry: usize| {
        let (z, x) = ((entry / nx) as f64 / (nz - 1) as f64, (entry % nx) as f64 / (nx - 1) as f64);
        let throw = if x > 0.52 + 0.2 * z { 0.08 } else { 0.0 };
        let level = z - throw + 0.09 * z.sqrt() * (-((x - 0.3) / 0.16).powi(2)).exp();
        match name {
            _ if z < SEA_FLOOR => 1500.0,
            "trend" => 1700.0 + 1550.0 * (z - SEA_FLOOR) / (1.0 - SEA_FLOOR),
            _ if ((x - 0.3) / 0.07).hypot((z - 0.47) / 0.04) < 1.0 => 1900.0,
            _ => LAYERS.iter().rfind(|(top, _)| level >= *top).unwrap_or(&LAYERS[0]).1,
        }
    };
    (0..nz * nx).map(velocity).collect()
}

/// A positive number or array on the solution's grid, whole, if `key` is given.
pub fn map(config: &Config, key: &str, shape: [usize; 2]) -> Result<Option<Vec<f64>>> {
    let Some(spec) = config.optional::<ArraySpec>(key)? else { return Ok(None) };
    let values = match (spec.number(), spec.word().filter(|word| NAMES.contains(word))) {
        (Some(value), _) => vec![value; shape[0] * shape[1]],
        (_, Some(name)) => built_in(name, shape),
        _ => {
            let array = spec.open(config, key)?;
            let hint = if array.shape() == [shape[1], shape[0]] { "; add `transpose = true`" } else { "" };
            require!(array.shape() == shape && array.components() == 1, at key, "{} has shape {:?}, but must be real with the solution's, {shape:?}{hint}", array.name, array.shape());
            array.read_all().at(key)?
        }
    };
    let bad = values.iter().position(|&value| !(value > 0.0 && value.is_finite())).unwrap_or(0);
    require!(values[bad] > 0.0 && values[bad].is_finite(), at key, "must be positive, but is {} at index [{}, {}]", values[bad], bad / shape[1], bad % shape[1]);
    Ok(Some(values))
}

/// The slowest and the fastest.
pub fn range(values: &[f64]) -> [f64; 2] {
    values.iter().fold([f64::INFINITY, 0.0], |[low, high], &value| [low.min(value), high.max(value)])
}

pub fn points_per_wavelength(region: &Region, velocity: f64, hertz: f64) -> f64 {
    velocity / (hertz * region.spacing[0].max(region.spacing[1]))
}

pub fn check_unit(key: &str, velocity: f64) -> Result<()> {
    require!(velocity >= SLOWEST, at key, "a velocity of {velocity:.4} looks like km/s, but velocities are in m/s; an array takes `scale = 1000`");
    Ok(())
}

/// Refuses velocities that are in km/s, or too slow for the grid at this frequency.
pub fn check(key: &str, [slowest, fastest]: [f64; 2], region: &Region, hertz: f64) -> Result<()> {
    check_unit(key, fastest)?;
    let points = points_per_wavelength(region, slowest, hertz);
    require!(points >= FEWEST_POINTS, at "problem.frequencies_hz", "the grid is too coarse for {hertz} Hz: {key} is as slow as {slowest:.0} m/s, which leaves {points:.1} points a wavelength; for 4, stay below {:.3} Hz or use a spacing of {:.3} m", hertz * points / 4.0, slowest / (4.0 * hertz));
    Ok(())
}
