//! The layout of STEM.tune.h5, which is both the result and the checkpoint.

use hdf5::{File, Group};

use super::space::{Pattern, broadcast};
use super::study::{Best, Status, Task, Trial};
use crate::field::Run;
use crate::formats::h5;
use crate::job::checkpoint::{load_spread, save_spread};
use crate::parallel::Comm;
use crate::{Result, require};

/// A pattern's entry counts as kept if it is this far into its range.
const KEPT: f64 = 0.01;

/// Writes into `/checkpoint`, which rank 0 has. Its methods are collective.
pub struct Saver<'a> {
    pub group: Option<Group>,
    pub comm: &'a Comm,
}

/// Where this rank's entries lie in an array that is spread over the ranks.
pub struct Layout {
    pub len: usize,
    pub runs: Vec<Run>,
}

impl Saver<'_> {
    /// Numbers that every rank has.
    pub fn numbers(&self, name: &str, values: &[f64]) -> Result<()> {
        self.comm
            .agree(self.group.iter().try_for_each(|group| h5::write(group, name, &[values.len()], values).map(drop)))
    }

    /// Lists of any lengths.
    pub fn lists(&self, name: &str, lists: &[Vec<f64>]) -> Result<()> {
        self.numbers(&format!("{name}.lengths"), &lists.iter().map(|list| list.len() as f64).collect::<Vec<_>>())?;
        self.numbers(name, &lists.concat())
    }

    pub fn spread(&self, name: &str, layout: &Layout, values: &[f64]) -> Result<()> {
        save_spread(self.group.as_ref(), self.comm, name, layout.len, layout.runs.clone(), values)
    }
}

/// Reads what a [`Saver`] wrote. Every rank has the file open, and its methods are collective.
pub struct Loader {
    pub group: Group,
    pub comm: Comm,
}

impl Loader {
    pub fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        self.comm.agree(self.group.dataset(name).and_then(|dataset| dataset.read_raw()).map_err(Into::into))
    }

    pub fn array<const N: usize>(&self, name: &str) -> Result<[f64; N]> {
        self.numbers(name)?.try_into().map_err(|_| crate::Error::input(format!("{name} must hold {N} numbers")))
    }

    pub fn lists(&self, name: &str) -> Result<Vec<Vec<f64>>> {
        let (lengths, mut values) = (self.numbers(&format!("{name}.lengths"))?, self.numbers(name)?.into_iter());
        Ok(lengths.into_iter().map(|len| values.by_ref().take(len as usize).collect()).collect())
    }

    pub fn spread(&self, name: &str, layout: &Layout) -> Result<Vec<f64>> {
        let mut values = vec![0.0; layout.runs.iter().map(|run| run.len).sum()];
        let mut read = || load_spread(&self.group.dataset(name)?, layout.len, layout.runs.clone(), &mut values);
        self.comm.agree(read()).map(|()| values)
    }
}

pub fn write_trials(file: &File, task: &Task, trials: &[Trial]) -> Result<()> {
    let group = file.create_group("trials")?;
    let column = |name: &str, value: &dyn Fn(&Trial) -> f64| {
        h5::write(&group, name, &[trials.len()], &trials.iter().map(value).collect::<Vec<_>>())
    };
    for (index, range) in task.space.numbers.iter().enumerate() {
        let dataset = column(&range.key, &|trial| trial.values[index])?;
        h5::set_list(&dataset, "range", &[range.value(0.0), range.value(1.0)])?;
        h5::set(&dataset, "log", u8::from(range.is_log()))?;
    }
    column("score", &|trial| trial.score)?;
    column("iterations", &|trial| trial.iterations)?;
    column("seconds", &|trial| trial.seconds)?;
    h5::write_texts(&group, "status", &trials.iter().map(|trial| trial.status.name()).collect::<Vec<_>>())?;
    h5::set_texts(&group, "keys", &task.space.numbers.iter().map(|range| &range.key).collect::<Vec<_>>())?;
    h5::set_text(&group, "metric", &task.metric)?;
    h5::set_text(&group, "goal", if task.sign() < 0.0 { "maximum" } else { "minimum" })
}

pub fn read_trials(file: &File, task: &Task) -> Result<Vec<Trial>> {
    let group = file.group("trials")?;
    let statuses = h5::texts(&*group.dataset("status")?).unwrap_or_default();
    let names =
        ["score", "iterations", "seconds"].into_iter().chain(task.space.numbers.iter().map(|range| &*range.key));
    let columns = names.map(|name| group.dataset(name)?.read_raw::<f64>()).collect::<Result<Vec<_>, _>>()?;
    require!(columns.iter().all(|column| column.len() == statuses.len()), "the columns of /trials differ in length");
    let trial = |(row, name): (usize, &String)| Trial {
        values: columns[3..].iter().map(|column| column[row]).collect(),
        status: Status::ALL.into_iter().find(|status| status.name() == name).unwrap_or(Status::Failed),
        score: columns[0][row],
        iterations: columns[1][row],
        seconds: columns[2][row],
    };
    Ok(statuses.iter().enumerate().map(trial).collect())
}

/// Whether each entry of a learned pattern is sampled.
pub fn kept(task: &Task, best: &Best) -> Vec<bool> {
    best.point[task.space.numbers.len()..].iter().map(|&coordinate| coordinate > KEPT).collect()
}

pub fn write_best(file: &File, task: &Task, best: &Best) -> Result<()> {
    let group = file.create_group("best")?;
    for (range, value) in task.space.numbers.iter().zip(task.space.values(&best.point)) {
        group.new_dataset::<f64>().create(&*range.key)?.write_scalar(&value)?;
    }
    h5::set(&group, "score", best.score)?;
    h5::set(&group, "trial", best.trial)?;
    best.error.map_or(Ok(()), |error| h5::set(&group, "score_error", error))?;
    let Some(Pattern { range, shape, whole }) = &task.space.pattern else { return Ok(()) };
    let weights: Vec<_> = best.point[task.space.numbers.len()..].iter().map(|&at| range.value(at)).collect();
    let stretched: Vec<_> = broadcast(shape, whole).unwrap_or_default().into_iter().map(|at| weights[at]).collect();
    h5::write(&group, &range.key, whole, &stretched)?;
    let group = file.create_group("pattern")?;
    h5::write(&group, "weights", shape, &weights)?;
    h5::write(&group, "kept", shape, &kept(task, best).into_iter().map(u8::from).collect::<Vec<_>>()).map(drop)
}
