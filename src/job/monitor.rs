//! What is measured as a run goes, and when. Monitoring changes nothing that a solver sees.

use std::rc::Rc;

use super::History;
use super::Settings;
use super::metrics::{Metric, fit_scale, measure, moduli, picture};
use crate::config::Config;
use crate::field::{Field, Grid, Ledger, State};
use crate::{Real, Result, require};

/// By default, rows are this fraction of the passes so far apart, as each costs half a pass.
const SPACING: f64 = 0.2;

pub struct Monitor<T> {
    pub history: History,
    grid: Rc<Grid>,
    reference: Option<Vec<T>>,
    metrics: Vec<Metric>,
    regions: Vec<(String, Vec<bool>)>,
    every: Option<f64>,
    /// The passes at the last row that was made on schedule, and the rows up to it. A checkpoint
    /// may add one more, which a resume drops.
    last_passes: f64,
    pub kept_rows: usize,
    /// The middle slice of the start, on rank 0.
    pub start: Vec<f64>,
}

/// The shape of what a report shows of a result: all of it, or the middle plane of a volume.
pub fn preview_shape(grid: &Grid) -> Vec<usize> {
    let shape = grid.visible_shape();
    shape[shape.len().saturating_sub(2)..].to_vec()
}

/// That part of a [`picture`], on rank 0. Collective.
pub fn preview<T: Real>(grid: &Grid, picture: impl Iterator<Item = T>) -> Vec<f64> {
    let len = preview_shape(grid).iter().product();
    let (middle, held) = (grid.visible_shape()[0] / 2, grid.visible_region()[0].clone());
    let mut plane = vec![0.0; len];
    let (start, first) = match grid.shape.len() {
        3 if held.contains(&middle) => (0, (middle - held.start) * len),
        3 => (len, 0),
        _ => (held.start * grid.visible_shape()[1..].iter().product::<usize>(), 0),
    };
    plane[start..].iter_mut().zip(picture.skip(first)).for_each(|(out, value)| *out = value.wide());
    grid.comm.sum_to_root(&mut plane);
    plane
}

impl<T: Real> Monitor<T> {
    pub fn new(config: &Config, settings: &Settings, grid: &Rc<Grid>, reference: Option<&Field<T>>) -> Result<Self> {
        let reference = reference.map(picture);
        let output = &settings.output;
        let metrics = output.metrics.clone().unwrap_or_else(|| match (&reference, output.regions.is_empty()) {
            (Some(_), _) => vec![Metric::Error, Metric::Psnr, Metric::Ssim],
            (None, false) => vec![Metric::Mean, Metric::Std],
            (None, true) => Vec::new(),
        });
        if let Some(metric) = metrics.iter().find(|metric| metric.needs_reference()) {
            require!(reference.is_some(), at "output.metrics", "{} needs solution.reference", metric.name());
        }
        let mut regions = Vec::new();
        for (name, spec) in &output.regions {
            let key = format!("output.regions.{name}");
            require!(!name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)), at key, "a region's name may hold only letters, digits, _ and -");
            let inside: Vec<_> =
                picture(&spec.mask::<T>(config, &key, grid)?).iter().map(|&value| value != T::zero()).collect();
            require!(grid.comm.any(inside.contains(&true)), at key, "is empty");
            regions.push((name.clone(), inside));
        }
        let every = output.history_every;
        Ok(Self {
            history: History::default(),
            grid: grid.clone(),
            reference,
            metrics,
            regions,
            every,
            last_passes: 0.0,
            kept_rows: 0,
            start: Vec::new(),
        })
    }

    /// Keeps the start for the report. Collective.
    pub fn keep_start(&mut self, x: &Field<T>) {
        self.start = preview(&self.grid, moduli(x));
    }

    /// The reference's preview, on rank 0. Collective.
    pub fn reference_preview(&self) -> Option<Vec<f64>> {
        self.reference.as_ref().map(|reference| preview(&self.grid, reference.iter().copied()))
    }

    /// `passes` count from the run's start, and `stage_start` is their number when this stage began.
    pub fn is_due(&self, passes: f64, stage_start: f64) -> bool {
        let due = match self.every {
            Some(every) => ((self.last_passes / every + 1e-6).floor() + 1.0) * every,
            None => self.last_passes + (SPACING * (self.last_passes - stage_start)).floor().max(1.0),
        };
        passes >= due - 1e-6
    }

    /// Marks the last row as one that stays.
    pub fn keep_row(&mut self, passes: f64) {
        (self.last_passes, self.kept_rows) = (passes, self.history.rows());
    }

    /// Each metric, over everything and in each region. Collective.
    pub fn measure(&self, x: &Field<T>) -> Vec<(String, f64)> {
        if self.metrics.is_empty() {
            return Vec::new();
        }
        let mut x = picture(x);
        if let (Some(reference), 2) = (&self.reference, self.grid.components) {
            fit_scale(&mut x, reference, &self.grid);
        }
        let regions = self.regions.iter().map(|(name, inside)| (format!("_{name}"), Some(&inside[..])));
        let mut row = Vec::new();
        for (suffix, inside) in std::iter::once((String::new(), None)).chain(regions) {
            let values = measure(&self.metrics, &self.grid, &x, self.reference.as_deref(), inside);
            row.extend(self.metrics.iter().map(|metric| metric.name() + &suffix).zip(values));
        }
        row
    }

    /// Bytes over all ranks while it measures: the reference, the picture, and SSIM's copies of both.
    pub fn bytes(&self) -> usize {
        let pictures = if self.metrics.contains(&Metric::Ssim) {
            4
        } else {
            usize::from(self.reference.is_some()) + usize::from(!self.metrics.is_empty())
        };
        self.grid.visible_shape().iter().product::<usize>() * (pictures * size_of::<T>() + self.regions.len())
    }
}

impl<T: Real> State<T> for Monitor<T> {
    fn declare<'a>(&'a mut self, ledger: &mut Ledger<'a, T>) {
        ledger.number("last_passes", &mut self.last_passes);
        ledger.count("kept_rows", &mut self.kept_rows);
        ledger.numbers("start", &mut self.start);
    }
}
