//! What seismic inversion adds to a job: built-in earths, defaults, the data fit, and shot records out.

use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use super::simulated::{self, Simulated};
use super::survey::Survey;
use super::waves::Shared;
use super::{earth, mixing, noise, spectra};
use crate::config::Config;
use crate::field::{Data, DataField, Field};
use crate::formats::{Image, segy};
use crate::loss::scale::ScaleRule;
use crate::physics::{Attachment, Contents, Fit, Kind, Model};
use crate::{Result, require};

/// A robust scale is fitted once a stage, to residuals that are then nearly as large as the data.
/// To tell a dead trace from a good one it must be nearer to what they are at the stage's end.
const SCALE_FACTOR: f64 = 0.15;

/// The mild TV's weight, in standard deviations of the noise in one node's gradient.
const MILD_TV: f64 = 0.6;
/// Its smoothing, which keeps L-BFGS, as a fraction of the start's slowest velocity.
const MILD_SMOOTHING: f64 = 0.01;

pub struct Seismic {
    pub survey: Survey,
    pub setting: Simulated,
    /// The start's slowest and fastest velocity.
    pub start: [f64; 2],
    pub estimates_source: bool,
    pub mixes: bool,
    pub shots_per_frequency: usize,
    pub shared: Rc<RefCell<Shared>>,
}

impl Seismic {
    /// Bounds that leave the inversion room, but keep a wild step from a model that the grid cannot carry.
    fn suggest_bounds(&self, config: &Config) -> Result<()> {
        let ([slowest, fastest], Simulated { frequencies, region, .. }) = (self.start, &self.setting);
        let resolved = earth::FEWEST_POINTS / earth::points_per_wavelength(region, 1.0, frequencies.highest());
        let given = |key: &str| config.optional::<f64>(key);
        config.default(
            "solution.lower",
            (0.5 * slowest).max(resolved).floor().min(given("solution.upper")?.unwrap_or(slowest)),
        );
        config.default("solution.upper", (2.0 * fastest).ceil().max(config.read("solution.lower")?));
        Ok(())
    }

    /// Smoothed TV, weighted for the first stage. It then counts for less in later ones, whose
    /// higher frequencies have larger gradients.
    fn suggest_regulariser(&self, config: &Config, model: &mut Model<f32>, data: &Data<f32>) -> Result<()> {
        let (Simulated { frequencies, region, .. }, shots) = (&self.setting, self.survey.sources.len());
        let blocks =
            |frequencies: Range<usize>| (frequencies.start * shots..frequencies.end * shots).collect::<Vec<_>>();
        let lowest = frequencies.hertz.iter().position(|&hertz| hertz == frequencies.lowest()).unwrap_or(0);
        let noise = noise::in_data(data, &blocks(lowest..lowest + 1));
        let (mut x, start) = (Field::zeros(model.grid(), 1), earth::map(config, "solution.initial", region.shape));
        fill(&mut x, data.layout().comm.agree(start)?.unwrap_or_default());
        let in_gradient = noise::in_gradient(model, data, &x, &blocks(frequencies.stages[0].clone()), noise)?;
        config.record_mild_regulariser("tv", MILD_TV * in_gradient, noise);
        config.record("regulariser.0.smoothing", (MILD_SMOOTHING * self.start[0]).ceil());
        Ok(())
    }

    fn suggest_solver(&self, config: &Config) {
        let gradient = config.word("solver.gradient").unwrap_or_default();
        config.default("solver.preconditioner", "pseudo-hessian");
        if gradient == "growing-batch" {
            config.default("solver.batch.initial", self.shots_per_frequency.min(self.survey.sources.len()));
            // Geometric growth outruns the inversion: on Marmousi it needs twice the passes to the same error.
            config.default("solver.batch.growth", "linear");
        }
        // The curvature that sets the step is a majoriser's, which for Student-t is far too cautious.
        if gradient.ends_with("svrg") && !config.has("solver.step") {
            let is_heavy_tailed = config.word("loss.kind").is_some_and(|kind| kind == "student-t");
            config.default("solver.step_scale", if is_heavy_tailed { 3.0 } else { 1.5 });
        }
        config.default("stop.passes", if self.setting.frequencies.stages.len() > 1 { 20 } else { 50 });
    }
}

fn fill(x: &mut Field<f32>, velocities: Vec<f64>) {
    x.local_mut().iter_mut().zip(velocities).for_each(|(entry, velocity)| *entry = velocity as f32);
}

impl Kind<f32> for Seismic {
    fn knows(&self, name: &str) -> bool {
        earth::NAMES.contains(&name)
    }

    fn phantom(&mut self, name: &str, x: &mut Field<f32>) -> Result<()> {
        fill(x, earth::built_in(name, self.setting.region.shape));
        Ok(())
    }

    fn direct(&mut self, name: &str, _: &mut Model<f32>, _: Fit<'_, f32>, x: &mut Field<f32>) -> Result<()> {
        require!(self.knows(name), "seismic has no method `{name}`");
        self.phantom(name, x)
    }

    fn suggest(&mut self, config: &Config, model: &mut Model<f32>, data: &Data<f32>) -> Result<ScaleRule> {
        require!(config.has("solution.initial"), at "solution.initial", "is needed: waveform inversion only refines a smooth velocity model, in m/s");
        self.suggest_bounds(config)?;
        self.suggest_solver(config);
        self.shared.borrow_mut().estimates_source = self.estimates_source;
        if self.mixes {
            self.shared.borrow_mut().all_data = mixing::share_data(data, self.survey.sources.len())?;
        }
        if config.wants_mild_regulariser() {
            self.suggest_regulariser(config, model, data)?;
        }
        Ok(ScaleRule { degrees: 1.0, shrink: 1.0, factor: SCALE_FACTOR, ..ScaleRule::default() })
    }

    /// The data, their prediction and the residual at the highest frequency, and any estimated source.
    fn attachments(&mut self, model: &mut Model<f32>, fit: Fit<'_, f32>, x: &Field<f32>) -> Result<Vec<Attachment>> {
        let (frequencies, shots) = (&self.setting.frequencies, self.survey.sources.len());
        let shown = frequencies.hertz.iter().rposition(|&hertz| hertz == frequencies.highest()).unwrap_or(0);
        let blocks =
            if self.estimates_source { model.all_blocks() } else { (shown * shots..(shown + 1) * shots).collect() };
        let mut predicted = DataField::zeros(model.layout());
        model.predict(x, &blocks, fit, &mut predicted)?;
        let [observed, predicted] = [&fit.data.observed, &predicted].map(|field| mixing::gather(field, shown, shots));
        let picture = |name: &str, entry: fn(f32, f32) -> f32| {
            let pairs = observed.iter().zip(&predicted).step_by(2);
            let values =
                pairs.map(|(&datum, &prediction)| if datum.is_nan() { 0.0 } else { entry(datum, prediction).into() });
            Attachment {
                name: format!("preview/{name}_at_{}_Hz", frequencies.highest() as f32),
                contents: Contents::Numbers(vec![shots, self.survey.channels()], values.collect()),
            }
        };
        let mut attachments = vec![
            picture("data", |datum, _| datum),
            picture("prediction", |_, prediction| prediction),
            picture("residual", |datum, prediction| prediction - datum),
        ];
        if self.estimates_source {
            // Each rank has written only its own blocks' spectra, and the rest are zero.
            let mut spectra: Vec<_> =
                self.shared.borrow().spectra.iter().flat_map(|z| [z.re, z.im]).map(f64::from).collect();
            model.layout().comm.sum_all(&mut spectra);
            let contents = Contents::Numbers(vec![frequencies.hertz.len(), shots, 2], spectra);
            attachments.push(Attachment { name: "source_spectrum".into(), contents });
        }
        Ok(attachments)
    }

    fn write_geometry(&self, file: &hdf5::File) -> Result<()> {
        simulated::write_geometry(file, &self.survey, &self.setting)
    }

    fn exports(&self, path: &Path, is_data: bool) -> bool {
        is_data && segy::is_named(path)
    }

    fn export(&self, path: &Path, _: bool, image: &Image) -> Result<()> {
        spectra::write_records(path, &image.array, &self.setting.frequencies, &self.survey)
    }
}
