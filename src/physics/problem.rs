//! What a kind of problem hands to a job: the model, the data, and what is particular to it.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use super::{Fit, Model};
use crate::config::Config;
use crate::field::{Data, DataField, Field, Split};
use crate::formats::Image;
use crate::loss::Loss;
use crate::loss::scale::ScaleRule;
use crate::{Real, Result, refuse};

pub struct Problem<T> {
    pub model: Model<T>,
    /// If [`super::Setup::simulating`], the job overwrites the observations.
    pub data: Data<T>,
    /// A loss that belongs to the problem, in place of the one that `[loss]` would make.
    pub loss: Option<Box<dyn Loss<T>>>,
    pub description: Description,
    pub kind: Box<dyn Kind<T>>,
}

/// A problem in the precision that suits it.
pub enum AnyProblem {
    Single(Problem<f32>),
    Double(Problem<f64>),
}

impl<T: Real> Problem<T> {
    /// A problem with nothing particular about it, as a library user's own physics is.
    pub fn new(model: Model<T>, data: Data<T>) -> Self {
        let axes = ["z", "y", "x"][3 - model.grid().shape.len()..].to_vec();
        let description = Description {
            summary: Vec::new(),
            units: String::new(),
            axes,
            axis_units: String::new(),
            coordinates: model.grid().spacing.iter().map(|&step| (0.0, step)).collect(),
            data_shape: vec![model.layout().global_len() / model.layout().components],
            stages: std::iter::once(0..model.layout().blocks()).collect(),
            workspace_bytes: 0,
            alike_blocks: false,
            sensors: None,
            white: None,
            split_for: Rc::new(|_| Split::Data),
        };
        Self { model, data, loss: None, description, kind: Box::new(Plain) }
    }
}

#[derive(Clone)]
pub struct Description {
    /// Lines for the log and for `check`.
    pub summary: Vec<String>,
    /// The solution's units.
    pub units: String,
    pub axes: Vec<&'static str>,
    pub axis_units: String,
    /// For each axis of the result, the first entry's position and the step, which may be negative.
    pub coordinates: Vec<(f64, f64)>,
    /// The shape of the blocks laid end to end, as `simulate` writes them and `loss.weights` has them.
    pub data_shape: Vec<usize>,
    /// The blocks that each stage fits. Most problems have one stage.
    pub stages: Vec<Range<usize>>,
    /// The most memory that the physics itself holds on one rank.
    pub workspace_bytes: usize,
    /// Blocks differ only as views do, so a few well-mixed subsets give the step size for all.
    pub alike_blocks: bool,
    /// The data come round to the same sensor after this many entries, so a dead one is dead throughout.
    pub sensors: Option<usize>,
    /// The value of white, if the data are a picture in an integer format.
    pub white: Option<f64>,
    /// The split that would be chosen on this many ranks.
    pub split_for: Rc<dyn Fn(usize) -> Split>,
}

/// A dataset that a kind adds to the result. The report draws 2D ones named `preview/...`.
pub struct Attachment {
    pub name: String,
    pub contents: Contents,
}

pub enum Contents {
    /// A shape, and values in row-major order.
    Numbers(Vec<usize>, Vec<f64>),
    Texts(Vec<String>),
}

/// What a kind of problem adds to the generic job. Methods that take fields are collective.
pub trait Kind<T: Real> {
    /// Whether `name` is a built-in truth, or a method, rather than a file.
    fn knows(&self, _name: &str) -> bool {
        false
    }

    /// Fills `x`, which is zero, with the built-in truth called `name`.
    fn phantom(&mut self, name: &str, _x: &mut Field<T>) -> Result<()> {
        refuse!("`{name}` is not a built-in phantom")
    }

    /// Fills `x`, which is zero, by a direct method such as `fbp`, or with a built-in start.
    fn direct(&mut self, name: &str, _model: &mut Model<T>, _fit: Fit<'_, T>, _x: &mut Field<T>) -> Result<()> {
        refuse!("this kind of problem has no method `{name}`")
    }

    /// Sees simulated data, offset included, before the noise is added; it may add effects of its own.
    fn after_simulation(&mut self, _data: &mut Data<T>) -> Result<()> {
        Ok(())
    }

    /// Records the defaults that suit this problem and these data (regulariser, bounds, start,
    /// solver) with [`Config::default`], and says how to scale a robust loss.
    fn suggest(&mut self, _config: &Config, _model: &mut Model<T>, _data: &Data<T>) -> Result<ScaleRule> {
        Ok(ScaleRule::default())
    }

    /// What the result is compared with, unless the config or a simulation gives it.
    fn reference(&mut self) -> Option<Field<T>> {
        None
    }

    /// The kind's own columns of the history, such as held-out scores.
    fn metrics(&mut self, _x: &Field<T>) -> Result<Vec<(String, f64)>> {
        Ok(Vec::new())
    }

    /// This rank's residuals on the kind's own held-out data, if it has any. Their squares add up to a
    /// smooth loss, whose gradient is written to `gradient`.
    fn validation(&mut self, _x: &Field<T>, _gradient: Option<&mut Field<T>>) -> Option<Vec<f64>> {
        None
    }

    /// Further datasets for the result; rank 0's are written. It must change no state.
    fn attachments(&mut self, _model: &mut Model<T>, _fit: Fit<'_, T>, _x: &Field<T>) -> Result<Vec<Attachment>> {
        Ok(Vec::new())
    }

    /// On rank 0, adds to `simulate`'s file what makes it a valid `problem.data`.
    fn write_geometry(&self, _file: &hdf5::File) -> Result<()> {
        Ok(())
    }

    /// Further data-space arrays for `simulate`'s file, beside `/data`, with their names and shapes.
    fn simulated_extras<'a>(&'a self, _data: &'a Data<T>) -> Vec<(&'static str, Vec<usize>, &'a DataField<T>)> {
        Vec::new()
    }

    /// Whether the kind itself exports the solution, or with `is_data` the data, to this path.
    fn exports(&self, _path: &Path, _is_data: bool) -> bool {
        false
    }

    /// On rank 0, writes a path for which [`Kind::exports`] holds.
    fn export(&self, path: &Path, _is_data: bool, _image: &Image) -> Result<()> {
        refuse!("{} is not a format of this kind of problem", path.display())
    }
}

/// The kind that adds nothing.
pub struct Plain;

impl<T: Real> Kind<T> for Plain {}
