//! Linear and logistic regression, and any linear inverse problem whose matrix is in a file. A block
//! is a range of rows.

mod apply;
mod columns;
mod dataset;
pub(super) mod defaults;
pub mod dense;
pub mod design;
pub(super) mod fit;
mod generated;
mod kind;
pub mod matrix;
mod targets;
mod template;

use std::ops::Range;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::apply::apply;
use self::dataset::Dataset;
use self::design::{Design, WithDiagonal};
pub use self::fit::{Applied, Predictions};
use self::fit::{DATA, GENERATED, TEST, cut, deal};
use self::matrix::Matrix;
pub(super) use self::targets::best;
use self::targets::{Labels, Target};
use super::{AnyProblem, Model, Problem, Registration, Setup};
use crate::config::{Keys, PerAxis};
use crate::error::Blame;
use crate::field::{Data, DataField, Grid};
use crate::formats::{ArraySpec, checked_len};
use crate::loss::{LossKind, LossSettings};
use crate::parallel::share;
use crate::{Result, refuse, require};

pub const REGISTRATION: Registration =
    Registration { name: "regression", build, template: template::write, keys: Keys::of::<Settings>, own_keys: &[] };

/// The `[problem]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// The rows: a CSV or LIBSVM file, an array, a sparse matrix, or `"generated"`.
    pub data: Option<ArraySpec>,
    /// The rows' labels, if the file holds none: an array, a list of words, or a text file of words.
    pub labels: Option<ArraySpec>,
    /// A slice of the rows to fit, such as `":404"`.
    pub rows: Option<String>,
    /// Held-out data to score.
    pub test: Option<ArraySpec>,
    /// Their labels, if the file holds none.
    pub test_labels: Option<ArraySpec>,
    /// A slice of the rows of `test`, or else of `data`, to score.
    pub test_rows: Option<String>,
    /// Fits a constant too, which is neither regularised nor bounded.
    pub intercept: bool,
    /// A table's column to predict; by default the last. With no header, columns are `"1"`, `"2"` and so on.
    pub target: Option<String>,
    /// Columns that get one feature for each value. List the target if its classes look like numbers, such as
    /// `0-17`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub categorical: Vec<String>,
    /// Columns to leave out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    /// Whether a table has one; by default that is judged from its cells.
    pub header: Option<bool>,
    /// The index of a LIBSVM file's first feature: 1, unless the file uses 0.
    pub first_index: Option<usize>,
    /// Rows in a block, the unit of sampling. By default there are up to 512 blocks.
    pub block_rows: Option<usize>,
    /// The size of the built-in data.
    pub generated: Option<generated::Generated>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data: None,
            labels: None,
            rows: None,
            test: None,
            test_labels: None,
            test_rows: None,
            intercept: true,
            target: None,
            categorical: Vec::new(),
            ignore: Vec::new(),
            header: None,
            first_index: None,
            block_rows: None,
            generated: None,
        }
    }
}

fn build(setup: &Setup<'_>) -> Result<AnyProblem> {
    let (config, comm) = (setup.config, setup.comm);
    let mut settings: Settings = config.read_without("problem", &["kind"])?;
    require!(settings.data.is_some(), at "problem.data", "is missing; name a file, or \"{GENERATED}\" for built-in data");
    let dataset = comm.agree(Dataset::open(config, DATA, &mut settings, None, setup.seed))?;
    let is_table = !dataset.features.names.is_empty();
    require!(
        is_table || (settings.target.is_none() && settings.categorical.is_empty() && settings.ignore.is_empty()),
        at "problem.data", "is not a table, so `target`, `categorical` and `ignore` do not apply"
    );
    let rows = dataset.select(settings.rows.as_deref()).at("problem.rows")?;
    let unknown = Labels::Numbers(vec![0.0; dataset.count()]);
    let Some(labels) = dataset.labels.as_ref().or(setup.simulating.then_some(&unknown)) else {
        refuse!(at "problem.labels", "is missing, and problem.data holds none; name one for each of its {} rows", dataset.count());
    };
    let target = choose_target(setup, labels, rows.clone())?;
    let outputs = target.outputs();
    let grid = Rc::new(grid(setup, dataset.features.count, outputs, settings.intercept)?);

    let blocks = cut(rows.clone(), &mut settings.block_rows).at("problem.block_rows")?;
    let layout = deal(setup, &blocks.iter().map(|rows| rows.len() * outputs).collect::<Vec<_>>())?;
    let own: Vec<_> = layout.local_blocks().into_iter().map(|block| blocks[block].clone()).collect();
    let matrix = comm.agree(dataset.take(&own)).at("problem.data")?;
    let mut observed = DataField::zeros(&layout);
    let codes = comm.agree(target.encode(labels, own.iter().cloned().flatten())).at("loss.kind")?;
    target.observe(&codes, observed.local_mut());
    let test = comm.agree(read_test(setup, &mut settings, &dataset, &rows, &target))?;
    let simulated = (setup.simulating && comm.is_root()).then(|| dataset.compress(std::slice::from_ref(&rows)));
    let simulated = comm.agree(simulated.transpose())?;
    config.record("problem", &settings);

    let bytes = matrix.bytes() + test.as_ref().map_or(0, |(matrix, _)| matrix.bytes());
    let design = Design::new(matrix, outputs, settings.intercept, &layout, 0);
    let diagonal = design.diagonal();
    let mut whole = diagonal.clone();
    comm.sum_all(&mut whole);
    let extremes = whole
        .iter()
        .filter(|&&entry| entry > 0.0)
        .fold([f64::INFINITY, 0.0], |[least, most], &entry| [entry.min(least), entry.max(most)]);
    require!(extremes[1] > 0.0 && extremes[1].is_finite(), at "problem.data", "its features are all zero, or so large that their squares overflow");

    let model = Model::new(WithDiagonal::new(diagonal, design, &layout), &grid, &layout);
    let mut problem = Problem::new(model, Data::new(observed));
    let predicted = match (target.classes(), &settings.target) {
        ([], Some(column)) => format!("the column `{column}`"),
        ([], None) => "a number".into(),
        ([first, second], _) => format!("`{second}` against `{first}`"),
        (classes, _) => format!("{} classes", classes.len()),
    };
    let description = &mut problem.description;
    description.summary =
        vec![format!("regression: {} rows of {} features, to predict {predicted}", rows.len(), dataset.features.count)];
    if setup.solution.shape.is_none() {
        description.axes = ["feature", "class"][..grid.shape.len()].to_vec();
    }
    description.data_shape = if outputs == 1 { vec![rows.len()] } else { vec![rows.len(), outputs] };
    description.workspace_bytes = comm.max(bytes as f64) as usize;
    problem.loss = target.loss();
    problem.kind =
        Box::new(kind::Regression { target, features: dataset.features, diagonal: extremes, test, simulated });
    Ok(AnyProblem::Double(problem))
}

/// Labels that are words are classes; numbers are classes only if the loss says so.
fn choose_target(setup: &Setup<'_>, labels: &Labels, rows: Range<usize>) -> Result<Target> {
    let config = setup.config;
    if !config.has("loss.kind") && !setup.simulating {
        match (labels, labels.classes(rows.clone()).len()) {
            (Labels::Words(_), classes) => {
                config.record("loss.kind", if classes == 2 { "logistic" } else { "multinomial" })
            }
            (_, 2) => tracing::info!("the labels take two values; to classify, set loss.kind = \"logistic\""),
            _ => {}
        }
    }
    let loss = LossSettings::read(config)?.kind;
    let has_classes = matches!(loss, LossKind::Logistic | LossKind::Multinomial);
    require!(!(setup.simulating && has_classes), at "loss.kind", "class labels cannot be simulated; use problem.data = \"{GENERATED}\"");
    Target::new(loss, labels, rows)
}

/// (feature, class) with the intercepts last, or the image that `solution.shape` gives.
fn grid(setup: &Setup<'_>, features: usize, outputs: usize, has_intercept: bool) -> Result<Grid> {
    let rows = features + usize::from(has_intercept);
    let natural = if outputs == 1 { vec![rows] } else { vec![rows, outputs] };
    let grid = match &setup.solution.shape {
        None if setup.solution.spacing.is_none() => Grid::new(&natural, setup.comm),
        Some(shape) if *shape != natural => {
            let len = checked_len(shape).at("solution.shape")?;
            require!(len == features && outputs == 1, at "solution.shape", "{shape:?} does not match the fit's weights, which are {natural:?}");
            require!(!has_intercept, at "solution.shape", "leaves no room for an intercept; set problem.intercept = false");
            setup.grid(shape, PerAxis::All(1.0))?
        }
        _ => setup.grid(&natural, PerAxis::All(1.0))?,
    };
    Ok(Grid { unpenalised: if has_intercept { outputs } else { 0 }, ..grid })
}

/// This rank's share of the held-out rows, and their codes.
fn read_test(
    setup: &Setup<'_>,
    settings: &mut Settings,
    training: &Dataset,
    fitted: &Range<usize>,
    target: &Target,
) -> Result<Option<(Matrix, Vec<f64>)>> {
    require!(settings.test.is_some() || settings.test_labels.is_none(), at TEST[1], "needs problem.test");
    let separate = settings
        .test
        .is_some()
        .then(|| Dataset::open(setup.config, TEST, settings, Some(&training.features), setup.seed));
    let separate = separate.transpose()?;
    if separate.is_none() && settings.test_rows.is_none() {
        return Ok(None);
    }
    let dataset = separate.as_ref().unwrap_or(training);
    let rows = dataset.select(settings.test_rows.as_deref()).at("problem.test_rows")?;
    let is_apart = separate.is_some() || rows.end <= fitted.start || fitted.end <= rows.start;
    require!(is_apart, at "problem.test_rows", "overlaps the rows that are fitted; leave them out with problem.rows");
    let Some(labels) = &dataset.labels else { refuse!(at TEST[1], "is missing, and problem.test holds no labels") };
    let own = share(rows.len(), setup.comm.rank(), setup.comm.size());
    let own = rows.start + own.start..rows.start + own.end;
    let codes = target.encode(labels, own.clone()).at(TEST[0])?;
    Ok(Some((dataset.take(&[own]).at(TEST[0])?, codes)))
}
