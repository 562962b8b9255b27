//! The layout of the output file, which is both the result and the checkpoint.

use hdf5::types::VarLenArray;
use hdf5::{Dataset, File, Group, ObjectReference1};
use num_complex::Complex;

use super::checkpoint::{self, PIECE, funnel};
use super::identity::Identity;
use super::monitor::preview_shape;
use super::{History, Job, StopReason};
use crate::config::Config;
use crate::field::{Field, Ledger};
use crate::formats::h5;
use crate::formats::history::FORMAT_VERSION;
use crate::parallel::Comm;
use crate::physics::{Attachment, Contents, Description};
use crate::timing::{self, Phase};
use crate::{Real, Result};

/// The root attributes that every file has.
pub fn write_header(file: &File, config: &Config, identity: &Identity, comm: &Comm) -> Result<()> {
    h5::set(file, "format_version", FORMAT_VERSION)?;
    h5::set_text(file, "software_version", env!("CARGO_PKG_VERSION"))?;
    h5::set_text(file, "config", &config.resolved())?;
    h5::set(file, "ranks", comm.size())?;
    identity.write(file)
}

/// Creates a dataset of real numbers, or of complex ones as h5py writes them.
pub fn create<T: Real>(group: &Group, name: &str, shape: &[usize], components: usize) -> Result<Dataset> {
    let builder = group.new_dataset_builder();
    let builder = match (components, size_of::<T>()) {
        (1, _) => builder.empty::<T>(),
        (_, 4) => builder.empty::<Complex<f32>>(),
        _ => builder.empty::<Complex<f64>>(),
    };
    Ok(builder.shape(shape).create(name)?)
}

/// Writes consecutive values from real entry `start` on, as the few boxes that they make up.
pub fn write_run<T: Real>(dataset: &Dataset, components: usize, start: usize, mut values: &[T]) -> Result<()> {
    let (shape, mut position) = (dataset.shape(), start / components);
    let strides: Vec<usize> = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect();
    while !values.is_empty() {
        let left = values.len() / components;
        let axis = strides
            .iter()
            .position(|&stride| position.is_multiple_of(stride) && stride <= left)
            .unwrap_or(shape.len() - 1);
        let index = |axis: usize| position / strides[axis] % shape[axis];
        let count = (left / strides[axis]).min(shape[axis] - index(axis));
        let extent = |other: usize| {
            if other > axis {
                shape[other]
            } else if other == axis {
                count
            } else {
                1
            }
        };
        let region: Vec<_> = (0..shape.len()).map(|other| index(other)..index(other) + extent(other)).collect();
        let (part, rest) = values.split_at(count * strides[axis] * components);
        match (components, size_of::<T>()) {
            (1, _) => h5::write_box(dataset, &region, part)?,
            (_, 4) => h5::write_box::<Complex<f32>>(dataset, &region, bytemuck::cast_slice(part))?,
            _ => h5::write_box::<Complex<f64>>(dataset, &region, bytemuck::cast_slice(part))?,
        }
        (values, position) = (rest, position + count * strides[axis]);
    }
    Ok(())
}

/// Makes `scale` an HDF5 dimension scale, which is how netCDF readers such as xarray find names.
fn make_scale(scale: &Dataset, name: &str) -> Result<()> {
    h5::set_c_text(scale, c"CLASS", "DIMENSION_SCALE")?;
    h5::set_c_text(scale, c"NAME", name)
}

fn attach_scales(group: &Group, dataset: &Dataset, scales: &[&str]) -> Result<()> {
    let lists = scales.iter().map(|name| Ok(VarLenArray::from_slice(&[group.reference::<ObjectReference1>(name)?])));
    h5::set_list(dataset, "DIMENSION_LIST", &lists.collect::<Result<Vec<_>>>()?)
}

/// Writes a field as `name`, with its axes, in a NeXus group that silx plots. Collective.
pub fn write_solution<T: Real>(file: Option<&File>, name: &str, description: &Description, x: &Field<T>) -> Result<()> {
    let (grid, shape) = (x.grid(), x.grid().visible_shape());
    let describe = |file: &File| {
        let dataset = create::<T>(file, name, &shape, grid.components)?;
        h5::set_text(&dataset, "units", &description.units)?;
        h5::set_list(&dataset, "spacing", &grid.spacing)?;
        for ((name, &len), (first, step)) in description.axes.iter().zip(&shape).zip(&description.coordinates) {
            let axis = h5::write(file, name, &[len], &(0..len).map(|i| first + step * i as f64).collect::<Vec<_>>())?;
            h5::set_text(&axis, "units", &description.axis_units)?;
            make_scale(&axis, name)?;
        }
        attach_scales(file, &dataset, &description.axes)?;
        h5::set_text(file, "NX_class", "NXdata")?;
        h5::set_text(file, "signal", name)?;
        h5::set_texts(file, "axes", &description.axes).map(|()| dataset)
    };
    let dataset = grid.comm.agree(file.map(describe).transpose())?;
    let first = grid.visible_region()[0].start * shape[1..].iter().product::<usize>() * grid.components;
    let mut values = x.visible();
    let pieces = (first..)
        .step_by(PIECE)
        .map(|start| (start, values.by_ref().take(PIECE).collect::<Vec<_>>()))
        .take_while(|(_, piece)| !piece.is_empty());
    funnel(&grid.comm, pieces, |start, piece| {
        dataset.iter().try_for_each(|dataset| write_run(dataset, grid.components, start, piece))
    })
}

pub fn write_history(file: &File, history: &History) -> Result<()> {
    let group = file.create_group("history")?;
    for (name, values) in &history.columns {
        let dataset = match name.as_str() {
            "iteration" | "stage" => {
                h5::write(&group, name, &[values.len()], &values.iter().map(|&count| count as i64).collect::<Vec<_>>())?
            }
            _ => h5::write(&group, name, &[values.len()], values)?,
        };
        if name == "iteration" { make_scale(&dataset, name) } else { attach_scales(&group, &dataset, &["iteration"]) }?;
    }
    h5::set_texts(&group, "columns", &history.columns.iter().map(|(name, _)| name).collect::<Vec<_>>())?;
    h5::set_text(&group, "NX_class", "NXdata")?;
    h5::set_text(&group, "signal", "objective")?;
    h5::set_text(&group, "axes", "passes")
}

/// Each phase's counts on the rank that has the most, and that rank's seconds over the mean as `imbalance`.
fn write_timing(file: &File, ranks: &[timing::Table], earlier: &timing::Table) -> Result<()> {
    let group = file.create_group("timing")?;
    make_scale(&h5::write_texts(&group, "phase", &Phase::NAMES)?, "phase")?;
    let write = |name: &str, value: &dyn Fn(usize) -> f64| {
        let values: Vec<_> = (0..Phase::NAMES.len()).map(value).collect();
        attach_scales(&group, &h5::write(&group, name, &[values.len()], &values)?, &["phase"])
    };
    let most = |phase: usize, column: usize| ranks.iter().map(|table| table[phase][column]).fold(0.0, f64::max);
    for (column, name) in timing::COLUMNS.into_iter().enumerate() {
        write(name, &|phase| earlier[phase][column] + most(phase, column))?;
    }
    let mean = |phase: usize| ranks.iter().map(|table| table[phase][0]).sum::<f64>() / ranks.len() as f64;
    write("imbalance", &|phase| if mean(phase) > 0.0 { most(phase, 0) / mean(phase) - 1.0 } else { 0.0 })
}

/// The time that a run has taken.
#[derive(Default)]
pub struct Times {
    /// In earlier invocations.
    earlier: timing::Table,
    /// On this rank, in this one.
    own: timing::Table,
}

impl Times {
    /// Every rank's times in this invocation. Collective.
    pub fn gather(&mut self, comm: &Comm) -> Vec<timing::Table> {
        let own = self.own.as_flattened_mut().iter_mut();
        own.zip(timing::take().as_flattened()).for_each(|(total, more)| *total += more);
        comm.gather_all(self.own)
    }

    pub fn write(&self, file: &File, ranks: &[timing::Table]) -> Result<()> {
        write_timing(file, ranks, &self.earlier)
    }

    /// Takes up the times in a file as those of earlier invocations.
    pub fn read(&mut self, file: &File) -> Result<()> {
        for (column, name) in timing::COLUMNS.into_iter().enumerate() {
            let counts = file.dataset(&format!("timing/{name}")).and_then(|counts| counts.read_raw());
            self.earlier.iter_mut().zip(counts.unwrap_or_default()).for_each(|(phase, value)| phase[column] = value);
        }
        Ok(())
    }
}

impl<T: Real> Job<T> {
    /// Fills the output file, which rank 0 has. Collective.
    pub(super) fn write(
        &mut self,
        file: Option<&File>,
        identity: &Identity,
        reason: StopReason,
        times: &mut Times,
    ) -> Result<()> {
        let grid = self.solver.solution().grid().clone();
        let comm = &grid.comm;
        let ranks = times.gather(comm);
        let (model, fit) = self.objective.data.model_and_fit();
        let mut attachments = if reason == StopReason::NonFinite {
            Vec::new()
        } else {
            let x = self.solver.solution().on(model.built_grid());
            model.as_built(|model| self.kind.attachments(model, fit, &x))?
        };
        let start = Some(self.monitor.start.clone())
            .filter(|start| !self.method.is_direct() && start.iter().any(|&value| value != start[0]));
        for (name, values) in [("preview/start", start), ("preview/reference", self.monitor.reference_preview())] {
            attachments.extend(values.map(|values| Attachment {
                name: name.into(),
                contents: Contents::Numbers(preview_shape(&grid), values),
            }));
        }
        let describe = |file: &File| {
            write_header(file, &self.config, identity, comm)?;
            h5::set_text(file, "stop_reason", reason.name())?;
            write_history(file, self.history())?;
            times.write(file, &ranks)?;
            for Attachment { name, contents } in &attachments {
                match contents {
                    Contents::Numbers(shape, values) => h5::write(file, name, shape, values),
                    Contents::Texts(texts) => h5::write_texts(file, name, texts),
                }?;
            }
            Ok(file.create_group("checkpoint")?)
        };
        let group = comm.agree(file.map(describe).transpose())?;
        write_solution(file, "solution", &self.description, self.solver.solution())?;
        checkpoint::save(Ledger::of(self), group.as_ref(), comm)
    }

    /// Takes up the run in a file. Every rank reads its own share.
    pub(super) fn restore(&mut self, file: &File, times: &mut Times) -> Result<()> {
        let group = file.group("checkpoint")?;
        self.position.stage = group.attr("stage")?.read_scalar::<usize>()?.min(self.description.stages.len() - 1);
        self.enter_stage();
        Ledger::of(self).allocate();
        checkpoint::load(Ledger::of(self), &group)?;
        self.scale_fit.iter().for_each(|fit| self.objective.data.loss.set_scale(fit.scale));
        self.monitor.history = History::read(file)?;
        times.read(file)
    }
}
