//! Built-in phantoms made of ellipsoids, in coordinates that run from -1 to 1 across the result.

use crate::Real;
use crate::field::Field;

pub const NAMES: [&str; 1] = ["shepp-logan"];

/// Samples along each in-plane axis of a voxel.
const SAMPLES: usize = 3;

#[derive(Clone, Copy)]
pub struct Ellipsoid {
    pub density: f64,
    /// Along x, y and z before it is turned.
    pub radii: [f64; 3],
    pub centre: [f64; 3],
    /// Anticlockwise about z.
    pub turn_deg: f64,
}

/// Shepp and Logan's head with Toft's contrasts. Its plane z = 0 is the usual 2D phantom.
pub fn shepp_logan() -> Vec<Ellipsoid> {
    let table = [
        (1.0, [0.69, 0.92, 0.81], [0.0, 0.0], 0.0),
        (-0.8, [0.6624, 0.874, 0.78], [0.0, -0.0184], 0.0),
        (-0.2, [0.11, 0.31, 0.22], [0.22, 0.0], -18.0),
        (-0.2, [0.16, 0.41, 0.28], [-0.22, 0.0], 18.0),
        (0.1, [0.21, 0.25, 0.41], [0.0, 0.35], 0.0),
        (0.1, [0.046, 0.046, 0.05], [0.0, 0.1], 0.0),
        (0.1, [0.046, 0.046, 0.05], [0.0, -0.1], 0.0),
        (0.1, [0.046, 0.023, 0.05], [-0.08, -0.605], 0.0),
        (0.1, [0.023, 0.023, 0.02], [0.0, -0.606], 0.0),
        (0.1, [0.023, 0.046, 0.02], [0.06, -0.605], 0.0),
    ];
    table.map(|(density, radii, [x, y], turn_deg)| Ellipsoid { density, radii, centre: [x, y, 0.0], turn_deg }).to_vec()
}

impl Ellipsoid {
    /// The interval of x in which the line at (y, z) is inside.
    fn chord(&self, y: f64, z: f64) -> Option<(f64, f64)> {
        let (sin, cos) = self.turn_deg.to_radians().sin_cos();
        let (y, z) = (y - self.centre[1], (z - self.centre[2]) / self.radii[2]);
        let (along, offset) =
            ([cos / self.radii[0], -sin / self.radii[1]], [y * sin / self.radii[0], y * cos / self.radii[1]]);
        let a = along[0].powi(2) + along[1].powi(2);
        let b = along[0] * offset[0] + along[1] * offset[1];
        let discriminant = b * b - a * (offset[0].powi(2) + offset[1].powi(2) + z * z - 1.0);
        (discriminant > 0.0)
            .then(|| (self.centre[0] + (-b - discriminant.sqrt()) / a, self.centre[0] + (-b + discriminant.sqrt()) / a))
    }
}

/// Fills this rank's part of a (y, x) or (z, y, x) field with each voxel's mean density.
pub fn draw<T: Real>(ellipsoids: &[Ellipsoid], field: &mut Field<T>) {
    let (shape, region) = (field.grid().visible_shape(), field.grid().visible_region());
    let (rows, columns) = (shape[shape.len() - 2], shape[shape.len() - 1]);
    let (slices, held_slices) = if shape.len() == 3 { (shape[0], region[0].clone()) } else { (1, 0..1) };
    let mut values = Vec::new();
    for slice in held_slices {
        let z = (2 * slice + 1) as f64 / slices as f64 - 1.0;
        for row in region[shape.len() - 2].clone() {
            let mut line = vec![0.0; columns];
            for sample in 0..SAMPLES {
                let y = 1.0 - (2 * (row * SAMPLES + sample) + 1) as f64 / (rows * SAMPLES) as f64;
                for ellipsoid in ellipsoids {
                    let Some((left, right)) = ellipsoid.chord(y, z) else { continue };
                    let [left, right] = [left, right].map(|x| (x + 1.0) / 2.0 * columns as f64);
                    for (column, value) in line.iter_mut().enumerate().take(right.ceil() as usize).skip(left as usize) {
                        *value += ellipsoid.density * (right.min(column as f64 + 1.0) - left.max(column as f64))
                            / SAMPLES as f64;
                    }
                }
            }
            values.extend(line.into_iter().map(|value| T::of(value.max(0.0))));
        }
    }
    field.set_visible(&values, 1);
}
