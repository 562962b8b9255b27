//! Built-in phantoms: ellipsoids painted over one another, in coordinates that run from -1 to 1
//! across the image. y grows with the row, toward the back of a supine patient.

use crate::{Result, refuse};

pub const NAMES: [&str; 2] = ["thorax", "brain"];
/// Water's attenuation, in 1/cm.
pub const WATER_511_KEV: f32 = 0.096;
pub const WATER_140_KEV: f32 = 0.154;

/// Samples along each in-plane axis of a voxel.
const SAMPLES: usize = 3;
/// The z radius of an organ that runs through every slice.
const LONG: f32 = 10.0;

/// The centre and the radii along x, y and z; then the activity, and the density relative to water.
type Organ = ([f32; 3], [f32; 3], f32, f32);

const THORAX: &[Organ] = &[
    ([0.0, 0.0, 0.0], [0.85, 0.6, LONG], 1.0, 1.0),     // soft tissue
    ([-0.42, -0.02, 0.6], [0.27, 0.4, 1.5], 0.3, 0.3),  // right lung
    ([0.45, 0.03, 0.5], [0.24, 0.38, 1.7], 0.3, 0.3),   // left lung
    ([-0.35, 0.0, -1.1], [0.4, 0.42, 0.8], 2.2, 1.05),  // liver
    ([0.13, -0.2, 0.0], [0.23, 0.2, 0.75], 4.0, 1.05),  // heart wall
    ([0.13, -0.2, 0.0], [0.14, 0.115, 0.5], 1.5, 1.05), // blood
    ([0.0, 0.38, 0.0], [0.1, 0.1, LONG], 1.6, 1.5),     // spine
    ([0.0, 0.4, 0.0], [0.035, 0.035, LONG], 0.0, 1.0),  // its canal
    ([0.0, -0.52, 0.0], [0.09, 0.03, LONG], 1.3, 1.5),  // sternum
    ([-0.45, 0.12, 0.1], [0.05, 0.05, 0.35], 6.0, 1.0), // lesions
    ([0.62, -0.3, -0.1], [0.035, 0.035, 0.3], 5.0, 1.0),
];

const BRAIN: &[Organ] = &[
    ([0.0, 0.0, 0.0], [0.72, 0.9, 1.6], 0.5, 1.0),    // scalp
    ([0.0, 0.0, 0.0], [0.68, 0.86, 1.5], 0.1, 1.6),   // skull
    ([0.0, 0.0, 0.0], [0.62, 0.8, 1.4], 4.0, 1.04),   // cortex
    ([-0.27, 0.0, 0.0], [0.24, 0.6, 1.1], 1.0, 1.04), // white matter
    ([0.27, 0.0, 0.0], [0.24, 0.6, 1.1], 1.0, 1.04),
    ([0.0, 0.0, 0.0], [0.3, 0.42, 0.9], 1.0, 1.04),
    ([-0.08, -0.15, 0.1], [0.05, 0.2, 0.5], 0.0, 1.0), // ventricles
    ([0.08, -0.15, 0.1], [0.05, 0.2, 0.5], 0.0, 1.0),
    ([-0.26, -0.1, 0.0], [0.06, 0.14, 0.45], 4.4, 1.04), // putamina
    ([0.26, -0.1, 0.0], [0.06, 0.14, 0.45], 4.4, 1.04),
    ([-0.11, 0.18, 0.0], [0.08, 0.1, 0.4], 3.6, 1.04), // thalami
    ([0.11, 0.18, 0.0], [0.08, 0.1, 0.4], 3.6, 1.04),
    ([0.32, 0.33, 0.1], [0.05, 0.05, 0.3], 7.0, 1.04),   // a tumour
    ([-0.5, -0.25, -0.1], [0.08, 0.12, 0.4], 1.5, 1.04), // an infarct
];

/// The activity on a (z, y, x) grid; 1 in soft tissue or white matter.
pub fn activity(name: &str, shape: [usize; 3]) -> Result<Vec<f32>> {
    paint(name, shape, |organ| organ.2)
}

/// The density, relative to water.
pub fn density(name: &str, shape: [usize; 3]) -> Result<Vec<f32>> {
    paint(name, shape, |organ| organ.3)
}

fn paint(name: &str, [planes, rows, columns]: [usize; 3], value: fn(&Organ) -> f32) -> Result<Vec<f32>> {
    let organs = match name {
        "thorax" => THORAX,
        "brain" => BRAIN,
        _ => refuse!("{name} is not a built-in phantom; there are {}", NAMES.join(" and ")),
    };
    let place = |index: usize, count: usize| (2 * index + 1) as f32 / count as f32 - 1.0;
    let mut image = vec![0.0; planes * rows * columns];
    let mut line = vec![0.0; columns * SAMPLES];
    for sample in 0..planes * rows * SAMPLES {
        let (z, y) = (place(sample / (rows * SAMPLES), planes), place(sample % (rows * SAMPLES), rows * SAMPLES));
        line.fill(0.0);
        for organ @ (centre, radii, ..) in organs {
            let left = 1.0 - ((y - centre[1]) / radii[1]).powi(2) - ((z - centre[2]) / radii[2]).powi(2);
            let edge = |side: f32| {
                ((centre[0] + side * radii[0] * left.max(0.0).sqrt() + 1.0) / 2.0 * line.len() as f32).round() as usize
            };
            let inside = edge(-1.0)..edge(1.0);
            line[inside].fill(value(organ));
        }
        for (voxel, samples) in image[sample / SAMPLES * columns..].iter_mut().zip(line.chunks(SAMPLES)) {
            *voxel += samples.iter().sum::<f32>() / (SAMPLES * SAMPLES) as f32;
        }
    }
    Ok(image)
}
