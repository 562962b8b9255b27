//! Convex and weakly convex ridge regularisers (Goujon, Neumayer, Unser and others, 2023 and 2024).
//!
//! R(x) is the sum over channels c and pixels of psi_c((W D x)_c). D takes differences and W is a
//! chain of convolutions. Each psi' is an odd linear spline, with knots that double and a constant
//! value past the last. From knot to knot it may grow by a factor of 1 to 2, which makes psi convex,
//! or of 1/2 to 2, which makes it weakly convex and still coercive. Either way it is steepest at 0.

use std::f32::consts::LN_2;

use super::parameters::{Declared, Layer, Start, UNBOUNDED};
use super::settings::RidgeSettings;
use super::tensor::sum;
use super::{Energy, Tensor, Var};
use crate::parallel::threads;
use crate::simd::{update, vectorised};

pub const KNOTS: usize = 7;
/// The splines learn this much faster than the filters, as they are logarithms.
const SPLINE_PACE: f32 = 8.0;

pub(super) struct Ridge {
    layers: Vec<Layer>,
    /// The logarithm of each psi' at the first knot, and of its growth to each later one.
    height: usize,
    growth: usize,
    first_knot: f32,
}

impl Ridge {
    pub fn new(settings: &RidgeSettings, channels: usize, is_convex: bool, declared: &mut Declared) -> Self {
        let (mut inputs, mut layers) = (2 * channels, Vec::new());
        for (index, &outputs) in settings.widths.iter().enumerate() {
            layers.push(declared.filters(
                &format!("ridge.{index}"),
                [inputs, outputs],
                settings.kernel,
                Start::Narrow(1.0),
            ));
            inputs = outputs;
        }
        let (height, least) = (Start::Constant(-(inputs as f32).ln()), if is_convex { 0.0 } else { -LN_2 });
        Self {
            layers,
            height: declared.array("ridge.height".into(), &[inputs], height, UNBOUNDED, SPLINE_PACE),
            growth: declared.array(
                "ridge.growth".into(),
                &[inputs, KNOTS - 1],
                Start::Constant(0.0),
                least..=LN_2,
                SPLINE_PACE,
            ),
            first_knot: settings.first_knot as f32,
        }
    }

    /// psi'(t)
    fn slopes(&self, t: &Var, height: &Var, growth: &Var) -> (f64, Var) {
        let spline = |(height, growth): (&f32, &[f32])| Spline::new(self.first_knot, *height, growth);
        let splines: Vec<_> = height.iter().zip(growth.planes()).map(spline).collect();
        let mut slopes = Tensor::stale(t.shape());
        let value =
            threads::sum(t.len(), slopes.planes_mut().zip(t.planes()).zip(&splines), |((slopes, t), &spline)| {
                vectorised(
                    #[inline(always)]
                    || {
                        update(
                            slopes,
                            [t],
                            #[inline(always)]
                            move |_, [t]| spline.slope(t),
                        )
                    },
                );
                sum(
                    [t],
                    #[inline(always)]
                    move |[t]| spline.value(t),
                )
            });
        let slopes = Var::derived(slopes, [t, height, growth], move |mut pulled, _, [t, height, growth], sweep| {
            let by_knot = std::cell::LazyCell::new(|| {
                let planes = splines.iter().zip(t.planes().zip(pulled.planes()));
                planes.map(|(spline, (t, pulled))| spline.pull(t, pulled)).collect::<Vec<_>>()
            });
            sweep.add(height, || Tensor::collect(height.shape(), by_knot.iter().map(|logs| logs[0])));
            sweep.add(growth, || Tensor::collect(growth.shape(), by_knot.iter().flat_map(|logs| &logs[1..]).copied()));
            drop(by_knot);
            sweep.add(t, || {
                threads::each(t.len(), pulled.planes_mut().zip(t.planes()).zip(&splines), |((pulled, t), &spline)| {
                    vectorised(
                        #[inline(always)]
                        || {
                            update(
                                pulled,
                                [t],
                                #[inline(always)]
                                move |pulled, [t]| pulled * spline.curvature(t),
                            )
                        },
                    );
                });
                pulled
            });
        });
        (value, slopes)
    }
}

impl Energy for Ridge {
    fn evaluate(&self, leaves: &[Var], x: &Var) -> (f64, Var) {
        let responses = self.layers.iter().fold(x.differences(), |t, layer| layer.apply(leaves, &t, 1.0));
        let (value, slopes) = self.slopes(&responses, &leaves[self.height], &leaves[self.growth]);
        (value, self.layers.iter().rev().fold(slopes, |pulled, layer| layer.back(leaves, &pulled)).differences_back())
    }
}

/// psi'(t) as the sum over j of `bends[j]` times t clipped to within `knots[j]` of zero.
#[derive(Clone, Copy)]
struct Spline {
    knots: [f32; KNOTS],
    heights: [f32; KNOTS],
    bends: [f32; KNOTS],
}

impl Spline {
    fn new(first_knot: f32, height: f32, growth: &[f32]) -> Self {
        let knots = std::array::from_fn(|j| first_knot * (1 << j) as f32);
        let heights = std::array::from_fn(|j| (height + growth[..j].iter().sum::<f32>()).exp());
        Self { knots, heights, bends: second_differences(&knots, &heights) }
    }

    #[inline(always)]
    fn clipped(&self, t: f32, j: usize) -> f32 {
        let size = t.abs();
        if size < self.knots[j] { size } else { self.knots[j] }
    }

    #[inline(always)]
    fn value(&self, t: f32) -> f32 {
        let mut total = 0.0;
        for j in 0..KNOTS {
            total += self.bends[j] * self.clipped(t, j) * (t.abs() - 0.5 * self.clipped(t, j));
        }
        total
    }

    #[inline(always)]
    fn slope(&self, t: f32) -> f32 {
        let mut total = 0.0;
        for j in 0..KNOTS {
            total += self.bends[j] * self.clipped(t, j);
        }
        total * 1f32.copysign(t)
    }

    #[inline(always)]
    fn curvature(&self, t: f32) -> f32 {
        let mut total = 0.0;
        for j in 0..KNOTS {
            total += if t.abs() < self.knots[j] { self.bends[j] } else { 0.0 };
        }
        total
    }

    /// The gradient of <`pulled`, psi'(`t`)> in the logarithms of the first height and the growths.
    fn pull(&self, t: &[f32], pulled: &[f32]) -> [f32; KNOTS] {
        let by_bend =
            self.knots.map(|knot| sum([t, pulled], move |[t, pulled]| pulled * t.max(-knot).min(knot)) as f32);
        // The map from heights to bends is symmetric.
        let by_height = second_differences(&self.knots, &by_bend);
        std::array::from_fn(|first| (first..KNOTS).map(|j| by_height[j] * self.heights[j]).sum())
    }
}

/// How much the slope falls at each knot, for the broken line from the origin that ends level.
fn second_differences(knots: &[f32; KNOTS], values: &[f32; KNOTS]) -> [f32; KNOTS] {
    let slope = |j: usize| match j {
        0 => values[0] / knots[0],
        KNOTS => 0.0,
        _ => (values[j] - values[j - 1]) / (knots[j] - knots[j - 1]),
    };
    std::array::from_fn(|j| slope(j) - slope(j + 1))
}
