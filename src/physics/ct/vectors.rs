//! A scan given view by view, in the order of ASTRA's vector geometries: the source or the rays'
//! direction, the detector's middle, a column's step and, in three dimensions, a row's step.

use super::divergent::{Point, Pose, Rays, norm, step};
use super::selection::Selection;
use super::settings::Beam;
use crate::formats::Array;
use crate::{Result, require};

/// The views of the prepared frames, and whether they are of one slice.
pub fn read(vectors: &Array, beam: Beam, selection: &Selection) -> Result<(Vec<Pose>, bool)> {
    let (shape, name) = (vectors.shape(), &vectors.name);
    let widths = match beam {
        Beam::Parallel => &[6, 12][..],
        Beam::Fan => &[6],
        Beam::Cone => &[12],
    };
    require!(
        shape.len() == 2 && widths.contains(&shape[1]) && vectors.components() == 1,
        "{name} has shape {shape:?}, but a {} beam needs a row of {widths:?} numbers for each view",
        beam.name()
    );
    let (values, is_flat) = (vectors.read_all::<f64>()?, shape[1] == 6);
    let mut poses = Vec::new();
    for &view in &selection.views {
        let row = &values[view * shape[1]..];
        let point = |i: usize| {
            if is_flat { [row[2 * i], row[2 * i + 1], 0.0] } else { [row[3 * i], row[3 * i + 1], row[3 * i + 2]] }
        };
        let (across, down) = (point(2), if is_flat { [0.0, 0.0, norm(point(2))] } else { point(3) });
        let first = |axis: usize| selection.to_stored(axis, 0.0) - (selection.stored[axis] - 1) as f64 / 2.0;
        let binned = |vector: Point| vector.map(|part| part * selection.bins[1] as f64);
        let pose = Pose {
            rays: if beam == Beam::Parallel { Rays::Along(point(0)) } else { Rays::From(point(0)) },
            corner: step(step(point(1), first(1), across), if is_flat { 0.0 } else { first(0) }, down),
            across: binned(across),
            down: binned(down),
        };
        require!(
            pose.is_proper(),
            "in row {view} of {name} the rays do not cross the detector, or its steps are zero or parallel"
        );
        require!(
            pose.magnification() > 0.0 && pose.magnification().is_finite(),
            "in row {view} of {name} the origin is not in front of the source"
        );
        poses.push(pose);
    }
    Ok((poses, is_flat))
}

/// The rows that [`read`] turns back into these views.
pub fn write(poses: &[Pose], detector: [usize; 2], is_flat: bool) -> Vec<f64> {
    let [row, column] = detector.map(|len| (len - 1) as f64 / 2.0);
    let mut values = Vec::new();
    for pose in poses {
        let (Rays::From(first) | Rays::Along(first)) = pose.rays;
        let (points, axes) = ([first, pose.pixel(row, column), pose.across, pose.down], if is_flat { 2 } else { 3 });
        points[..axes + 1].iter().for_each(|point| values.extend(&point[..axes]));
    }
    values
}
