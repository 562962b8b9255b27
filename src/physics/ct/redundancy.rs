//! How much each ray counts in filtered back projection, so that every line counts once in all.
//!
//! A ray has a window, which falls smoothly at the ends of a short scan and across the strip that
//! an offset detector sees twice. Its weight is its window over the sum of that and its opposite
//! ray's (Noo, Defrise, Clackdoyle and Kudo, Phys. Med. Biol. 47, 2002). That serves where Parker's
//! and Wang's weights would, and for any arc.

use std::f64::consts::{FRAC_PI_2, PI, TAU};
use std::ops::Range;

use super::orbit::Orbit;

/// The angle over which the window of a short scan falls.
const TAPER: f64 = PI / 6.0;

/// The angle that each view stands for, which is half the gaps to its neighbours round a circle of
/// this period, and the arc that they cover if it is not all of it. A gap far wider than the others
/// is a missing wedge, which its edge views must not stand for.
pub fn spans(angles: &[f64], period: f64) -> (Vec<f64>, Option<Range<f64>>) {
    let mut order: Vec<_> = angles.iter().map(|angle| angle.rem_euclid(period)).zip(0..).collect();
    order.sort_by(|a, b| a.0.total_cmp(&b.0));
    let next = |i: usize| order.get(i + 1).map_or(order[0].0 + period, |view| view.0);
    let gaps: Vec<_> = (0..order.len()).map(|i| next(i) - order[i].0).collect();
    let mut sorted = gaps.clone();
    sorted.sort_by(f64::total_cmp);
    let limit = sorted.iter().rev().nth(1).filter(|&&second| second > 1e-9).map_or(period, |second| 3.0 * second);
    let (mut weights, mut arc) = (vec![0.0; angles.len()], None);
    for (i, &gap) in gaps.iter().enumerate() {
        let half = if gap > limit { limit / 6.0 } else { gap / 2.0 };
        if gap > limit {
            arc = Some(next(i) - half..order[i].0 + period + half);
        }
        weights[order[i].1] += half;
        weights[order[(i + 1) % order.len()].1] += half;
    }
    (weights, arc)
}

/// 0 up to 0, and 1 from 1 on.
fn rise(fraction: f64) -> f64 {
    (FRAC_PI_2 * fraction.clamp(0.0, 1.0)).sin().powi(2)
}

pub struct Redundancy {
    angles: Vec<f64>,
    spans: Vec<f64>,
    arc: Option<Range<f64>>,
    /// For each column: the turn to its opposite ray, its window, and that ray's.
    columns: Vec<[f64; 3]>,
}

impl Redundancy {
    /// For rows with `extra` more columns at each end.
    pub fn new(orbit: &Orbit, extra: usize) -> Self {
        let (angles, is_offset, last) = (orbit.angles(), orbit.is_offset(), (orbit.detector[1] - 1) as f64);
        // Opposite parallel views are the same view, so their spans over half a turn say it all.
        let is_plain = orbit.source.is_none() && !is_offset;
        let (spans, arc) = spans(&angles, if is_plain { PI } else { TAU });
        let near_edge = if orbit.centre < last / 2.0 { -0.5 } else { last + 0.5 };
        let window = |column: f64| {
            if is_offset { rise((column - near_edge) / (orbit.opposite(near_edge) - near_edge)) } else { 1.0 }
        };
        let column = |index: usize| {
            let column = index as f64 - extra as f64;
            [
                PI - 2.0 * orbit.fan_angle(column),
                window(column),
                if is_plain { 0.0 } else { window(orbit.opposite(column)) },
            ]
        };
        let columns = (0..orbit.detector[1] + 2 * extra).map(column).collect();
        Self { angles, spans, arc: arc.filter(|_| !is_plain), columns }
    }

    fn window(&self, angle: f64) -> f64 {
        let Some(arc) = &self.arc else { return 1.0 };
        let (along, len) = ((angle - arc.start).rem_euclid(TAU), arc.end - arc.start);
        rise(along.min(len - along) / TAPER)
    }

    /// Each column's weight in a view, with the angle that the view stands for.
    pub fn weights(&self, view: usize) -> Vec<f32> {
        let (angle, here) = (self.angles[view], self.window(self.angles[view]));
        let weight = |&[turn, own, opposite]: &[f64; 3]| {
            let total = here * own + self.window(angle + turn) * opposite;
            if total > 0.0 { (self.spans[view] * here * own / total) as f32 } else { 0.0 }
        };
        self.columns.iter().map(weight).collect()
    }
}
