//! Rows of features and their labels, from a file of any format.

use std::ops::Range;
use std::path::Path;

use super::dense::Dense;
use super::fit::GENERATED;
use super::matrix::Matrix;
use super::targets::Labels;
use super::{Settings, columns};
use crate::config::Config;
use crate::error::{Blame, InFile};
use crate::formats::sparse::{self, MAX_SIDE, Sparse};
use crate::formats::{self, Array, ArraySpec, h5, idx, libsvm, parse_slice, split_inner, table};
use crate::{Result, require};

/// What a fit's features are, so that other data can be read to match.
#[derive(Clone, Default)]
pub struct Features {
    pub count: usize,
    /// A table's; otherwise empty.
    pub names: Vec<String>,
}

enum Rows {
    Sparse(Sparse),
    /// The first axis counts the rows. It is read only where it is needed.
    Dense(Array),
}

pub struct Dataset {
    rows: Rows,
    pub features: Features,
    pub labels: Option<Labels>,
}

/// The extensions, less any `.gz`, of dense arrays.
const DENSE: [&str; 7] = ["npy", "png", "tif", "tiff", "nii", "mat", "h5"];

impl Dataset {
    /// Opens the data at `key`, with the labels at `labels_key` if there are any. With `fitted`, it is
    /// read to have those features; without, the settings gain what is chosen from it.
    pub fn open(
        config: &Config,
        [key, labels_key]: [&str; 2],
        settings: &mut Settings,
        fitted: Option<&Features>,
        seed: u64,
    ) -> Result<Self> {
        let spec: ArraySpec = config.read(key)?;
        let mut dataset = match spec.word() {
            Some(GENERATED) => settings.generated.get_or_insert_default().draw(seed, fitted.is_some())?,
            Some(text) => {
                let (path, inner) = split_inner(config, key, text);
                match Self::read(&config.input(key, path)?, inner, settings, fitted).at(key)? {
                    Some(dataset) => dataset,
                    None => Self::dense(spec.open(config, key)?).at(key)?,
                }
            }
            None => Self::dense(spec.open(config, key)?).at(key)?,
        };
        if let Some(spec) = config.optional::<ArraySpec>(labels_key)? {
            let labels = read_labels(config, labels_key, &spec).at(labels_key)?;
            require!(labels.count() == dataset.count(), at labels_key, "holds {} labels, but {key} has {} rows", labels.count(), dataset.count());
            dataset.labels = Some(labels);
        }
        let (own, wanted) = (dataset.features.count, fitted.unwrap_or(&dataset.features).count);
        require!(own == wanted, at key, "has {own} features, but the fit has {wanted}");
        Ok(dataset)
    }

    /// Reads any format but a dense array.
    fn read(
        path: &Path,
        inner: Option<&str>,
        settings: &mut Settings,
        fitted: Option<&Features>,
    ) -> Result<Option<Self>> {
        let extension = formats::extension(path);
        Ok(Some(match extension.trim_end_matches(".gz") {
            "mtx" | "mm" => Self::sparse(sparse::read_matrix_market(path)?, None),
            "npz" => Self::sparse(sparse::read_npz(path)?, None),
            _ if h5::is_hdf5(path) => {
                let Some(matrix) = sparse::read_hdf5(path, inner)? else { return Ok(None) };
                // The file of `resolvent simulate` holds the matrix and the data that it gave.
                let simulated = h5::open(path)?.link_exists("matrix").then(|| h5::open_array(path, Some("/data")).ok());
                Self::sparse(matrix, simulated.flatten().map(|data| data.read_list()).transpose()?.map(Labels::Numbers))
            }
            extension if idx::is_named(path) || DENSE.contains(&extension) => return Ok(None),
            "csv" | "tsv" => Self::table(path, settings, fitted)?,
            "txt" | "dat" | "data" if !libsvm::resembles(&table::read_text(path)?) => {
                Self::table(path, settings, fitted)?
            }
            _ => Self::libsvm(path, settings, fitted)?,
        }))
    }

    pub fn sparse(matrix: Sparse, labels: Option<Labels>) -> Self {
        Self { features: Features { count: matrix.columns, names: Vec::new() }, rows: Rows::Sparse(matrix), labels }
    }

    /// Pictures in an integer format are scaled so that white is 1.
    pub fn dense(array: Array) -> Result<Self> {
        require!(array.components() == 1, "{} is complex, but features must be real", array.name);
        let count = array.shape()[1..].iter().product();
        require!(count <= MAX_SIDE, "{} has more than {MAX_SIDE} features", array.name);
        Ok(Self {
            rows: Rows::Dense(array.over_white()?),
            features: Features { count, names: Vec::new() },
            labels: None,
        })
    }

    fn table(path: &Path, settings: &mut Settings, fitted: Option<&Features>) -> Result<Self> {
        let table = table::read(path, settings.header)?;
        let in_file = |mut error: crate::Error| {
            error.message = format!("{}: {}", path.display(), error.message);
            error
        };
        let mut settings_here = settings.clone();
        let names = match fitted {
            None => {
                let names = columns::choose(&table, settings).map_err(in_file)?;
                settings_here = settings.clone();
                names
            }
            Some(fitted) if !fitted.names.is_empty() => fitted.names.clone(),
            // The fit's features have no names, so they are the first columns, and the target is any next one.
            Some(fitted) => {
                require!(
                    table.names.len() <= fitted.count + 1,
                    "{} has {} columns, but the fit has {} features",
                    path.display(),
                    table.names.len(),
                    fitted.count
                );
                settings_here.target = table.names.get(fitted.count).cloned();
                table.names.iter().take(fitted.count).cloned().collect()
            }
        };
        let (matrix, labels) = columns::read(&table, &settings_here, &names).map_err(in_file)?;
        Ok(Self { rows: Rows::Sparse(matrix), features: Features { count: names.len(), names }, labels })
    }

    /// Indices count from 1 unless the fitted file has an index 0. Features that were not fitted are dropped.
    fn libsvm(path: &Path, settings: &mut Settings, fitted: Option<&Features>) -> Result<Self> {
        let libsvm::Rows { matrix: stored, labels } = libsvm::read(path)?;
        let has_zero = stored.indices.contains(&0);
        let first = *settings.first_index.get_or_insert(usize::from(!has_zero));
        require!(first <= 1, at "problem.first_index", "must be 0 or 1");
        require!(
            first == 0 || !has_zero,
            "{} has an index 0, but the fit counts from 1; see problem.first_index",
            path.display()
        );
        let count = fitted.map_or(stored.columns - first, |fitted| fitted.count);
        require!(count > 0, "{} has no features", path.display());
        if fitted.is_none() {
            sparse::require_plausible([stored.rows(), count], stored.values.len()).reading(path)?;
        }
        let mut matrix = Sparse::new(count);
        for row in 0..stored.rows() {
            matrix
                .push_row(stored.row(row).map(|(index, value)| (index - first, value)).filter(|entry| entry.0 < count));
        }
        let labels = (!labels.is_empty()).then(|| Labels::from_words(labels)).transpose().reading(path)?;
        Ok(Self::sparse(matrix, labels))
    }

    /// The count of rows.
    pub fn count(&self) -> usize {
        match &self.rows {
            Rows::Sparse(matrix) => matrix.rows(),
            Rows::Dense(array) => array.shape()[0],
        }
    }

    /// The rows that a slice such as `":404"` selects; with none, all.
    pub fn select(&self, slice: Option<&str>) -> Result<Range<usize>> {
        let (rows, step) = parse_slice(slice.unwrap_or(":"), &[self.count()])?.remove(0);
        require!(step == 1, "must be a run of rows, with no step");
        Ok(rows)
    }

    /// Some runs of rows, in compressed form.
    pub fn compress(&self, runs: &[Range<usize>]) -> Result<Sparse> {
        let mut kept = Sparse::new(self.features.count);
        for row in runs.iter().cloned().flatten() {
            match &self.rows {
                Rows::Sparse(matrix) => kept.push_row(matrix.row(row)),
                Rows::Dense(array) => kept.push_row(array.read_plane(row)?.into_iter().enumerate()),
            }
        }
        Ok(kept)
    }

    /// Some runs of rows, in the form that is faster to multiply.
    pub fn take(&self, runs: &[Range<usize>]) -> Result<Matrix> {
        let Rows::Dense(array) = &self.rows else { return self.compress(runs).map(Matrix::from_sparse) };
        let mut dense = Dense::with_room(runs.iter().map(Range::len).sum(), self.features.count)?;
        let mut region = array.whole();
        for run in runs {
            region[0] = run.clone();
            dense.push_rows(&array.read(&region)?);
        }
        Ok(Matrix::from_dense(dense))
    }
}

/// An array of numbers in any shape, a list of words, or a text file with one word a line.
fn read_labels(config: &Config, key: &str, spec: &ArraySpec) -> Result<Labels> {
    if let Ok(words) = spec.0.clone().try_into::<Vec<String>>() {
        return Labels::from_words(words);
    }
    if let Some(name) = spec.word().filter(|name| formats::extension(Path::new(name)).starts_with("txt")) {
        let text = table::read_text(&config.input(key, name)?)?;
        if formats::numbers::parse(&text).is_err() {
            return Labels::from_words(
                text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect(),
            );
        }
    }
    let array = spec.open(config, key)?;
    require!(array.components() == 1, "{} is complex, but labels must be real", array.name);
    array.read_all().map(Labels::Numbers)
}
