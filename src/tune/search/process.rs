//! A Gaussian process on the unit cube, with a Matern 5/2 kernel.
//!
//! Each axis is first warped by u -> (exp(k u) - 1) / (exp(k) - 1). A weight does nothing over most of a wide
//! log range and everything in a decade or two, and a fitted k lets one length scale serve both parts.

use faer::{Mat, Side};

/// The mean and deviation of the priors on an axis's log length scale and its warp, and on the log noise.
const LENGTH: (f64, f64) = (-0.9, 1.0);
const WARP: (f64, f64) = (0.0, 10.0);
const NOISE: (f64, f64) = (-9.0, 3.0);

pub struct Sample {
    pub point: Vec<f64>,
    pub value: f64,
    /// The variance of the value's own error.
    pub noise: f64,
}

pub struct Process {
    /// Their values have mean 0, and their noise is relative to the values' variance.
    samples: Vec<Sample>,
    /// Each axis's log length scale and warp, and then the log noise.
    shape: Vec<f64>,
    /// The samples' points, warped and scaled.
    sites: Vec<Vec<f64>>,
    /// The kernel matrix's Cholesky factor, and its inverse times the values.
    factor: Mat<f64>,
    whitened: Vec<f64>,
    variance: f64,
}

fn kernel(a: &[f64], b: &[f64]) -> f64 {
    let r = (5.0 * a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>()).sqrt();
    (1.0 + r + r * r / 3.0) * (-r).exp()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The normal distribution's z Phi(z) + phi(z), with Phi as in Abramowitz and Stegun, 26.2.17.
fn mean_excess(z: f64) -> f64 {
    let density = (-z * z / 2.0).exp() / std::f64::consts::TAU.sqrt();
    if z < -4.0 {
        return density / (z * z + 3.0);
    }
    let t = 1.0 / (1.0 + 0.2316419 * z.abs());
    let terms = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530];
    z.max(0.0) + density * (1.0 - z.abs() * terms.iter().fold(0.0, |sum, term| (sum + term) * t))
}

impl Process {
    /// Finds the most probable shape, one number at a time.
    pub fn fit(mut samples: Vec<Sample>) -> Self {
        let mean = samples.iter().map(|sample| sample.value).sum::<f64>() / samples.len() as f64;
        let spread = samples.iter().map(|sample| (sample.value - mean).powi(2)).sum::<f64>() / samples.len() as f64;
        for Sample { value, noise, .. } in &mut samples {
            (*value, *noise) = (*value - mean, (*noise / spread.max(1e-300)).min(1e6));
        }
        let priors = [[LENGTH, WARP].repeat(samples[0].point.len()), vec![NOISE]].concat();
        let shape = priors.iter().map(|prior| prior.0).collect();
        let mut process =
            Self { samples, shape, sites: Vec::new(), factor: Mat::new(), whitened: Vec::new(), variance: 0.0 };
        let cost = |process: &mut Self| {
            let surprise =
                process.shape.iter().zip(&priors).map(|(own, (mean, deviation))| ((own - mean) / deviation).powi(2));
            surprise.sum::<f64>() / 2.0 + process.condition()
        };
        let mut least = cost(&mut process);
        for size in [1.0, 1.0, 0.5, 0.25] {
            for (index, sign) in (0..priors.len()).flat_map(|index| [(index, 1.0), (index, -1.0)]) {
                let stride = sign * size * priors[index].1.min(2.0);
                loop {
                    process.shape[index] += stride;
                    match cost(&mut process) {
                        lower if lower < least => least = lower,
                        _ => break process.shape[index] -= stride,
                    }
                }
            }
        }
        process.condition();
        process
    }

    fn site(&self, point: &[f64]) -> Vec<f64> {
        let place = |(&u, shape): (&f64, &[f64])| {
            let warped = if shape[1].abs() < 1e-6 { u } else { (shape[1] * u).exp_m1() / shape[1].exp_m1() };
            warped / shape[0].exp()
        };
        point.iter().zip(self.shape.chunks(2)).map(place).collect()
    }

    /// The factor's inverse times `values`.
    fn whiten(&self, mut values: Vec<f64>) -> Vec<f64> {
        for column in 0..values.len() {
            let (own, factor) = (values[column] / self.factor[(column, column)], self.factor.col_as_slice(column));
            values[column] = own;
            values.iter_mut().zip(factor).skip(column + 1).for_each(|(value, factor)| *value -= own * factor);
        }
        values
    }

    /// Factors the kernel matrix, and returns the negative log likelihood at the likeliest variance.
    fn condition(&mut self) -> f64 {
        let (count, noise) = (self.samples.len(), self.shape[self.shape.len() - 1].exp().max(1e-10));
        let sites: Vec<_> = self.samples.iter().map(|sample| self.site(&sample.point)).collect();
        let entry = |row: usize, column: usize| match row.cmp(&column) {
            std::cmp::Ordering::Less => 0.0,
            std::cmp::Ordering::Equal => 1.0 + noise + self.samples[row].noise,
            std::cmp::Ordering::Greater => kernel(&sites[row], &sites[column]),
        };
        let Ok(cholesky) = Mat::from_fn(count, count, entry).llt(Side::Lower) else { return f64::INFINITY };
        (self.factor, self.sites) = (cholesky.L().to_owned(), sites);
        self.whitened = self.whiten(self.samples.iter().map(|sample| sample.value).collect());
        self.variance = (dot(&self.whitened, &self.whitened) / count as f64).max(1e-300);
        count as f64 * self.variance.ln() / 2.0 + (0..count).map(|i| self.factor[(i, i)].ln()).sum::<f64>()
    }

    /// The mean and the deviation at a point.
    fn predict(&self, point: &[f64]) -> (f64, f64) {
        let site = self.site(point);
        let shared = self.whiten(self.sites.iter().map(|other| kernel(&site, other)).collect());
        (dot(&shared, &self.whitened), (self.variance * (1.0 - dot(&shared, &shared)).max(1e-12)).sqrt())
    }

    pub fn expected_improvement(&self, point: &[f64]) -> f64 {
        let (least, (mean, deviation)) =
            (self.samples.iter().map(|own| own.value).fold(0.0, f64::min), self.predict(point));
        deviation * mean_excess((least - mean) / deviation)
    }

    /// Adds a sample of the mean, which leaves the mean as it is and removes the doubt there.
    pub fn believe(&mut self, point: &[f64]) {
        self.samples.push(Sample { point: point.to_vec(), value: self.predict(point).0, noise: 0.0 });
        self.condition();
    }
}
