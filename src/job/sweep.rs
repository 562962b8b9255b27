//! Running every combination of some overrides, shared over the ranks or a Slurm array.

use std::path::{Path, PathBuf};

use super::identity::{Found, Identity};
use super::{Observer, Options, Replace, Settings, quietly, run};
use crate::config::{Config, split_values};
use crate::error::InFile;
use crate::formats::h5;
use crate::formats::history::History;
use crate::parallel::Comm;
use crate::{Error, Result, refuse, report, require};

const MOST_RUNS: usize = 100_000;
/// The most characters of a value in a file's name.
const NAME_LEN: usize = 32;

pub struct Sweep {
    pub folder: PathBuf,
    /// The keys that have several values.
    pub keys: Vec<String>,
    runs: Vec<Run>,
}

struct Run {
    values: Vec<String>,
    /// The result's path, less its ending.
    stem: String,
    config: Result<Config>,
}

/// What has become of one run.
pub struct Row {
    pub values: Vec<String>,
    /// A `stop_reason`, `failed`, or `pending`.
    pub status: String,
    pub error: Option<String>,
    pub history: History,
}

/// A value as part of a file's name. One that had to be changed gets a hash, to stay distinct.
fn file_word(value: &str) -> String {
    let word: String = value
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() || ".-+".contains(c) { c } else { '_' })
        .take(NAME_LEN)
        .collect();
    if word == value { word } else { format!("{word}-{:06x}", xxhash_rust::xxh3::xxh3_64(value.as_bytes()) >> 40) }
}

/// The config of one run, with every output in the sweep's folder.
fn configure(path: &Path, mut overrides: Vec<String>, stem: &str) -> Result<Config> {
    let given = Config::load(path, &overrides)?;
    let output = Settings::read(&given).map_err(|error| given.place(error))?.output;
    let moved = |file: &String| format!("{stem}.{}", Path::new(file).file_name().unwrap_or_default().to_string_lossy());
    overrides.push(format!("output.file={}", toml::Value::from(format!("{stem}.result.h5"))));
    overrides.push(format!("output.export={}", toml::Value::from(output.export.iter().map(moved).collect::<Vec<_>>())));
    overrides.extend(output.stream.map(|file| format!("output.stream={}", toml::Value::from(moved(&file)))));
    Config::load(path, &overrides)
}

impl Sweep {
    /// `axes` are `KEY=A,B,C`. Fails only if no run has a config that can be read.
    pub fn plan(path: &Path, axes: &[String]) -> Result<Self> {
        let folder = PathBuf::from(format!("{}.sweep", Config::load(path, &[])?.stem()));
        let (mut keys, mut combinations) = (Vec::new(), vec![(Vec::new(), Vec::new())]);
        for axis in axes {
            let Some((key, values)) = axis.split_once('=') else {
                refuse!("`{axis}` is not KEY=A,B,C, as in solver.gradient=saga,svrg");
            };
            let values: Vec<_> = split_values(values).into_iter().map(str::trim).collect();
            require!(
                values.iter().enumerate().all(|(i, value)| !value.is_empty() && !values[..i].contains(value)),
                "`{axis}` has an empty or a repeated value"
            );
            require!(combinations.len() * values.len() <= MOST_RUNS, "the sweep is past the limit of {MOST_RUNS} runs");
            keys.extend((values.len() > 1).then(|| key.trim().to_owned()));
            let extend = |(overrides, shown): &(Vec<String>, Vec<String>), value: &str| {
                let shown = shown.iter().cloned().chain((values.len() > 1).then(|| value.to_owned())).collect();
                ([&overrides[..], &[format!("{key}={value}")]].concat(), shown)
            };
            combinations =
                combinations.iter().flat_map(|earlier| values.iter().map(|value| extend(earlier, value))).collect();
        }
        require!(!keys.is_empty(), "give at least one key several values, as in solver.gradient=saga,svrg");
        let run = |(overrides, values): (Vec<String>, Vec<String>)| {
            let words = keys.iter().zip(&values).map(|(key, value)| {
                format!("{}={}", file_word(key.rsplit('.').next().unwrap_or_default()), file_word(value))
            });
            let stem = format!("{}/{}", folder.display(), words.collect::<Vec<_>>().join(","));
            Run { config: configure(path, overrides, &stem), values, stem }
        };
        let runs: Vec<_> = combinations.into_iter().map(run).collect();
        if runs.iter().all(|run| run.config.is_err()) {
            runs[0].config.as_ref().map_err(Error::clone)?;
        }
        Ok(Self { folder, keys, runs })
    }

    /// Does task `task` of `tasks`' share of the runs, on as many groups of ranks as it has runs.
    /// A failure is noted beside its result, and the rest go on. Returns the exit status that the
    /// share deserves: 75 if any run is unfinished, else 1 if any failed. Collective.
    pub fn execute(
        &self,
        comm: &Comm,
        (task, tasks): (usize, usize),
        options: Options,
        observer: &mut dyn Observer,
    ) -> Result<u8> {
        comm.on_root(|| {
            std::fs::create_dir_all(&self.folder)
                .map_err(|cause| Error::input(format!("cannot make {}: {cause}", self.folder.display())))
        })?;
        comm.on_root(|| if options.replace == Replace::Never { self.refuse_other_runs() } else { Ok(()) })?;
        let share: Vec<_> = self.runs.iter().skip(task).step_by(tasks).collect();
        let groups = comm.size().min(share.len()).max(1);
        let group = comm.split(comm.rank() % groups);
        // The pool is sized once, by all the ranks: a group cannot see who else shares its cores.
        self.runs
            .iter()
            .find_map(|run| Settings::read(run.config.as_ref().ok()?).ok())
            .iter()
            .for_each(|settings| settings.start_threads(comm));
        let mut status = 0;
        for Run { stem, config, .. } in share.into_iter().skip(comm.rank() % groups).step_by(groups) {
            let outcome = quietly(|| run(config.as_ref().map_err(Error::clone)?, &group, options, observer));
            let note = PathBuf::from(format!("{stem}.error.txt"));
            // The note only informs the table; a folder that cannot take it has failed the run too.
            let _ = group.is_root().then(|| {
                outcome
                    .as_ref()
                    .map_or_else(|error| std::fs::write(&note, error.to_string()), |_| std::fs::remove_file(&note))
            });
            tracing::info!(
                "{stem}: {}",
                outcome.as_ref().map_or("failed", |outcome| if outcome.was_finished {
                    "already finished"
                } else {
                    outcome.reason.name()
                })
            );
            status = status.max(outcome.map_or(1, |outcome| outcome.reason.exit_status()));
            if status == 75 {
                break;
            }
        }
        Ok(comm.max(status.into()) as u8)
    }

    /// Refuses a folder that holds a different sweep, before its table is touched.
    fn refuse_other_runs(&self) -> Result<()> {
        for Run { stem, config, .. } in &self.runs {
            let Ok(config) = config else { continue };
            if let Found::Other(reason) = Identity::of(config, "run").find(Path::new(&format!("{stem}.result.h5"))) {
                refuse!("{stem}.result.h5 {reason}. Pass --overwrite to replace it, or sweep in another folder");
            }
        }
        Ok(())
    }

    /// Every run as its files now stand, whichever task wrote them.
    pub fn rows(&self) -> Vec<Row> {
        let row = |run: &Run| {
            let error = std::fs::read_to_string(format!("{}.error.txt", run.stem)).ok();
            let file = h5::open(Path::new(&format!("{}.result.h5", run.stem))).ok().filter(|_| error.is_none());
            let status = file.as_ref().and_then(|file| h5::text_attribute(file, "stop_reason"));
            let status = status.unwrap_or(if error.is_some() { "failed" } else { "pending" }.into());
            Row {
                values: run.values.clone(),
                status,
                error,
                history: file.and_then(|file| History::read(&file).ok()).unwrap_or_default(),
            }
        };
        self.runs.iter().map(row).collect()
    }

    /// The table's heading, and then its rows, with each number put as `show` has it.
    pub fn table(&self, rows: &[Row], show: impl Fn(f64) -> String) -> Vec<Vec<String>> {
        let mut columns: Vec<&String> = Vec::new();
        for (name, _) in rows.iter().flat_map(|row| &row.history.columns) {
            columns.extend(
                (!columns.contains(&name) && !matches!(name.as_str(), "iteration" | "distance")).then_some(name),
            );
        }
        let heading =
            self.keys.iter().cloned().chain(["status".into()]).chain(columns.iter().map(|&name| name.clone()));
        let cells = |row: &Row| {
            let numbers = columns.iter().map(|name| row.history.last(name).map_or(String::new(), &show));
            row.values.iter().cloned().chain([row.status.clone()]).chain(numbers).collect()
        };
        std::iter::once(heading.collect()).chain(rows.iter().map(cells)).collect()
    }

    /// Writes `table.csv` and `report.html`. Each task of an array does, so each is moved into place whole.
    pub fn summarise(&self, rows: &[Row], task: usize) -> Result<()> {
        let publish = |name: &str, write: &dyn Fn(&Path) -> Result<()>| {
            let (partial, path) = (self.folder.join(format!(".{task}.{name}")), self.folder.join(name));
            write(&partial).and_then(|()| std::fs::rename(&partial, &path).writing(&path))
        };
        publish("table.csv", &|path| {
            // A spreadsheet would take text that starts with one of these for a formula.
            let as_text = |cell: &String| {
                if cell.starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err() {
                    format!("'{cell}")
                } else {
                    cell.clone()
                }
            };
            let mut table = csv::Writer::from_path(path).writing(path)?;
            self.table(rows, |number| number.to_string())
                .iter()
                .try_for_each(|row| table.write_record(row.iter().map(as_text)))
                .writing(path)?;
            table.flush().writing(path)
        })?;
        let results = self.runs.iter().zip(rows).filter(|(_, row)| row.history.rows() > 0);
        let results: Vec<_> = results.map(|(run, _)| PathBuf::from(format!("{}.result.h5", run.stem))).collect();
        if results.is_empty() { Ok(()) } else { publish("report.html", &|path| report::write(&results, path)) }
    }
}
