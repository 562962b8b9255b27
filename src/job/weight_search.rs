//! Searching a curve whose every point costs a solve. Positions are in decades of weight.

use crate::Result;

/// The search goes no further from 0 than this, in steps of `STRIDE`.
pub const REACH: [f64; 2] = [-6.0, 3.0];
pub const STRIDE: f64 = 0.5;

pub type Curve<'a> = &'a mut dyn FnMut(f64) -> Result<f64>;

/// Walks downhill from 0 to a bracket, halves it, and returns the vertex of the parabola through it.
pub fn lowest(curve: Curve<'_>) -> Result<f64> {
    let mut known = vec![(0.0, curve(0.0)?)];
    let best = |known: &[(f64, f64)]| known.iter().copied().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    // Weights so heavy that they flatten the solution all score alike, and so do those too light to matter.
    // The long strides go on across such a plateau, until the curve has risen by some share of its least value.
    for (stride, share) in [(-STRIDE, 1e-3), (STRIDE, 2e-2), (-STRIDE / 2.0, 0.0), (STRIDE / 2.0, 0.0)] {
        let (from, mut least) = best(&known);
        let level = known.iter().filter(|point| point.1 < least + share * least.abs());
        let mut at = level.fold(from, |highest, point| point.0.max(highest));
        while (REACH[0]..=REACH[1]).contains(&(at + stride)) && known.iter().all(|(seen, _)| *seen != at + stride) {
            at += stride;
            let value = Some(curve(at)?).filter(|value| !value.is_nan()).unwrap_or(f64::INFINITY);
            known.push((at, value));
            if value >= least + share * least.abs() {
                break;
            }
            least = least.min(value);
        }
    }
    let (at, middle) = best(&known);
    let beside = |offset: f64| known.iter().find(|(seen, _)| *seen == at + offset).map_or(f64::NAN, |point| point.1);
    let (left, right) = (beside(-STRIDE / 2.0), beside(STRIDE / 2.0));
    let shift = STRIDE / 4.0 * (left - right) / (left - 2.0 * middle + right);
    Ok(if shift.is_finite() { at + shift } else { at })
}

/// Where a rising curve crosses zero, or the end of the reach if it does not.
pub fn crossing(curve: Curve<'_>) -> Result<f64> {
    let mut near = (0.0, curve(0.0)?);
    let stride = -STRIDE.copysign(near.1);
    while (REACH[0]..=REACH[1]).contains(&(near.0 + stride)) {
        let mut far = (near.0 + stride, curve(near.0 + stride)?);
        if (far.1 < 0.0) != (near.1 < 0.0) {
            for _ in 0..2 {
                let middle = (near.0 + far.0) / 2.0;
                let middle = (middle, curve(middle)?);
                *if (middle.1 < 0.0) == (near.1 < 0.0) { &mut near } else { &mut far } = middle;
            }
            return Ok(near.0 + (far.0 - near.0) * near.1 / (near.1 - far.1));
        }
        near = far;
    }
    Ok(near.0)
}

/// Where a curve of (position, log misfit, log penalty), from heavy weights to light, bends most sharply around
/// the origin. Points that bunch up are dropped first, since the solves' errors would set their curvature.
pub fn corner(mut points: Vec<[f64; 3]>) -> Option<f64> {
    let apart = |a: &[f64; 3], b: &[f64; 3]| (a[1] - b[1]).hypot(a[2] - b[2]);
    points.dedup_by(|next, last| apart(next, last) < 0.1);
    let bends = points.array_windows().map(|[a, b, c]| {
        let turn = (b[2] - a[2]) * (c[1] - b[1]) - (b[1] - a[1]) * (c[2] - b[2]);
        (b[0], 2.0 * turn / (apart(a, b) * apart(b, c) * apart(a, c)))
    });
    bends.filter(|bend| bend.1 > 0.1).max_by(|a, b| a.1.total_cmp(&b.1)).map(|bend| bend.0)
}
