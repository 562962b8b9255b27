//! The loop of `resolvent train`: resume or start, step, validate, checkpoint, write the weights.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::Trainer;
use crate::config::Config;
use crate::formats::h5;
use crate::job::identity::{self, Identity};
use crate::job::metrics::picture;
use crate::job::output::{Output, replace_bytes};
use crate::job::result_file::{Times, write_header, write_history, write_solution};
use crate::job::{Clock, History, Observer, Options, Outcome, Settings, StopReason};
use crate::network::{Family, Trained};
use crate::parallel::Comm;
use crate::physics::Plain;
use crate::timing::{Phase, time};
use crate::{Result, require};

/// Rows of the history, and how many of them lie between validations.
const ROWS: usize = 20;
const ROWS_A_VALIDATION: usize = 5;

/// Trains the config's model, or resumes, as `resolvent train` does. It also returns the path of
/// the weights, which are written when the training is over. Collective.
pub fn train(
    config: &Config,
    comm: &Comm,
    options: Options,
    observer: &mut dyn Observer,
) -> Result<(Outcome, PathBuf)> {
    open(&config.clone(), comm, options, observer).map_err(|error| config.place(error))
}

fn open(config: &Config, comm: &Comm, options: Options, observer: &mut dyn Observer) -> Result<(Outcome, PathBuf)> {
    let began = Instant::now();
    config.remove("output.export");
    let settings = super::job_settings(config)?;
    let output = Output::claim(config, &settings.output, ".train.h5", comm)?;
    let weights = weights_path(&output.path);
    require!(weights != output.path, at "output.file", "names the HDF5 file, and the weights go beside it; end it in .h5");
    let trainer = time(Phase::Setup, || Trainer::new(config, comm))?;
    output.check::<f32>(config, &Plain, false, comm)?;
    let mut identity = Identity::of(config, "train");
    // These are for `run`, which may share the config.
    identity
        .keys
        .retain(|key, _| !key.starts_with("regulariser") && !key.starts_with("solver") && key != "simulate.truth");
    identity.inputs = identity::inputs(config, comm)?;
    let earlier = output.resumable(output.find(&identity, options.replace, comm)?, &identity, options.replace)?;
    if earlier.is_none() && comm.on_root(|| Ok(weights.exists()))? {
        output.ensure_replaceable(options.replace, &format!("would replace the weights in {}", weights.display()))?;
    }

    let (history, times) = Default::default();
    let mut session = Session {
        trainer,
        config,
        identity,
        output,
        observer,
        history,
        times,
        losses: [0.0; 3],
        best: None,
        began,
        seconds_before: 0.0,
    };
    session.describe();
    if earlier.is_some() {
        let restored = h5::open(&session.output.path).and_then(|file| session.restore(&file));
        comm.agree(restored.map_err(|cause| session.output.failure_to_resume(cause)))?;
    }
    let was_finished = earlier.as_deref() == Some(StopReason::Passes.name());
    let reason = if was_finished { StopReason::Passes } else { session.advance(&settings, options)? };
    if reason == StopReason::Passes {
        comm.on_root(|| {
            if was_finished && weights.exists() {
                return Ok(());
            }
            replace_bytes(&weights, &session.trainer.trained.borrow().to_bytes()?)
        })?;
    }
    Ok((Outcome { reason, file: session.output.path.clone(), history: session.history, was_finished }, weights))
}

/// STEM.safetensors for STEM.train.h5.
fn weights_path(output: &Path) -> PathBuf {
    let stem = output.with_extension("");
    if stem.extension().is_some_and(|last| last == "train") { stem } else { output.to_owned() }
        .with_extension("safetensors")
}

struct Session<'a> {
    trainer: Trainer,
    config: &'a Config,
    identity: Identity,
    output: Output,
    observer: &'a mut dyn Observer,
    history: History,
    times: Times,
    /// The sums of the two losses since the last row, and the steps in them.
    losses: [f64; 3],
    /// The weights that had the best PSNR in the history, as their file would hold them.
    best: Option<Vec<u8>>,
    began: Instant,
    seconds_before: f64,
}

impl Session<'_> {
    fn describe(&self) {
        let Trainer { settings, comm, .. } = &self.trainer;
        self.trainer.plan().iter().for_each(|line| tracing::info!("{line}"));
        if comm.size() > settings.batch {
            tracing::warn!(
                "warning: {} ranks are idle; set train.batch to a multiple of {}",
                comm.size() - settings.batch,
                comm.size()
            );
        }
    }

    fn advance(&mut self, settings: &Settings, options: Options) -> Result<StopReason> {
        let (steps, batch) = (self.trainer.settings.step_count(), self.trainer.settings.batch);
        let mut clock = Clock::new(options.started, (self.trainer.steps * batch) as f64, 0.0);
        while self.trainer.steps < steps {
            let (step, passes) = (self.trainer.steps, (self.trainer.steps * batch) as f64);
            if let Some(reason) = clock.interruption(settings, passes, self.observer, &self.trainer.comm) {
                let saving = Instant::now();
                self.save(reason)?;
                if reason != StopReason::Running {
                    return Ok(reason);
                }
                clock.save_seconds = saving.elapsed().as_secs_f64();
                clock.restart(passes);
            }
            let turn = Instant::now();
            let Some(losses) = self.trainer.step()? else {
                return self.save(StopReason::NonFinite).map(|()| StopReason::NonFinite);
            };
            self.losses.iter_mut().zip([losses[0], losses[1], 1.0]).for_each(|(sum, term)| *sum += term);
            self.observer.stepped(((step + 1) * batch) as f64, (steps * batch) as f64);
            let row = (step + 1) * ROWS / steps;
            if row > step * ROWS / steps {
                if step + 1 == steps {
                    time(Phase::Monitoring, || self.conclude())?;
                }
                self.record(row.is_multiple_of(ROWS_A_VALIDATION))?;
            }
            clock.turned(turn);
        }
        self.save(StopReason::Passes).map(|()| StopReason::Passes)
    }

    fn best_psnr(&self) -> f64 {
        self.history.column("psnr").into_iter().flatten().fold(f64::NEG_INFINITY, |best, &psnr| best.max(psnr))
    }

    /// Goes back to earlier weights if they validate better. A critic that goes on improving its own
    /// loss can come to prefer patterns that the data cannot see. Collective.
    fn conclude(&mut self) -> Result<()> {
        let (best_psnr, trainer) = (self.best_psnr(), &mut self.trainer);
        trainer.choose_weight()?;
        let Some(best) = &self.best else { return Ok(()) };
        let [psnr, _] = trainer.validate(trainer.is_only_a_regulariser())?;
        if psnr < best_psnr {
            tracing::info!("keeping earlier weights, which validate at {best_psnr:.2} dB against {psnr:.2}");
            *trainer.trained.borrow_mut() = Trained::from_bytes(best)?;
            trainer.choose_weight()?;
        }
        Ok(())
    }

    fn record(&mut self, validates: bool) -> Result<()> {
        let best_psnr = self.best_psnr();
        let (trainer, [model, critic, count]) = (&mut self.trainer, std::mem::take(&mut self.losses));
        let minimises = trainer.is_only_a_regulariser();
        let [psnr, ssim] =
            if validates { time(Phase::Monitoring, || trainer.validate(minimises))? } else { [f64::NAN; 2] };
        if psnr > best_psnr {
            self.best = Some(trainer.trained.borrow().to_bytes()?);
        }
        let row = [
            ("iteration", trainer.steps as f64),
            ("passes", (trainer.steps * trainer.settings.batch) as f64),
            ("seconds", self.seconds_before + self.began.elapsed().as_secs_f64()),
            ("objective", model / count),
            ("psnr", psnr),
            ("ssim", ssim),
            ("critic", critic / count),
        ];
        let columns = row.len() - usize::from(trainer.settings.model != Family::Uar);
        self.history.push(&row.map(|(name, value)| (name.to_owned(), value))[..columns]);
        self.observer.recorded(&self.history);
        Ok(())
    }

    /// Writes a file that `report` can draw, with the first validation image as its solution.
    fn save(&mut self, reason: StopReason) -> Result<()> {
        let (comm, trainer) = (self.trainer.comm.clone(), &mut self.trainer);
        let ranks = self.times.gather(&comm);
        let write = |file: &hdf5::File| {
            write_header(file, self.config, &self.identity, &comm)?;
            h5::set_text(file, "stop_reason", reason.name())?;
            write_history(file, &self.history)?;
            self.times.write(file, &ranks)?;
            let [truth, start, x] = trainer.reconstruct(0, trainer.is_only_a_regulariser())?;
            write_solution(Some(file), "solution", &trainer.scanner.description, &x)?;
            for (name, field) in [("preview/start", start), ("preview/reference", truth)] {
                h5::write(file, name, &x.grid().visible_shape(), &picture(&field))?;
            }
            let (group, weights) = (file.create_group("checkpoint")?, trainer.trained.borrow().to_bytes()?);
            h5::write(&group, "weights", &[weights.len()], &weights)?;
            if let Some(best) = &self.best {
                h5::write(&group, "best_weights", &[best.len()], best)?;
            }
            h5::write(&group, "moments", &[2, trainer.adam.moments[0].len()], &trainer.adam.moments.concat())?;
            h5::write(&group, "losses", &[3], &self.losses)?;
            h5::set(&group, "seconds", self.seconds_before + self.began.elapsed().as_secs_f64())?;
            h5::set(&group, "steps", trainer.steps)
        };
        time(Phase::Checkpoint, || self.output.replace(&comm, |file| file.map_or(Ok(()), write)))
    }

    fn restore(&mut self, file: &hdf5::File) -> Result<()> {
        let (group, trainer) = (file.group("checkpoint")?, &mut self.trainer);
        *trainer.trained.borrow_mut() = Trained::from_bytes(&group.dataset("weights")?.read_raw()?)?;
        self.best = group.dataset("best_weights").ok().map(|best| best.read_raw()).transpose()?;
        let (mut moments, count) = (group.dataset("moments")?.read_raw()?, trainer.trained.borrow().network.count());
        require!(moments.len() == 2 * count, "its optimiser's state does not fit its weights");
        let squares = moments.split_off(count);
        trainer.adam.moments = [moments, squares];
        self.losses.iter_mut().zip(group.dataset("losses")?.read_raw()?).for_each(|(sum, saved)| *sum = saved);
        (trainer.steps, self.seconds_before) =
            (group.attr("steps")?.read_scalar()?, group.attr("seconds")?.read_scalar()?);
        self.history = History::read(file)?;
        self.times.read(file)
    }
}
