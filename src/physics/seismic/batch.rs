//! One thread's batch of shots at one frequency: sources in, traces out, and back again.

use num_complex::Complex32;

use super::direct::{BATCH, Wavefield};
use super::factors::Operator;
use super::helmholtz::Medium;
use super::imaging::Imaging;
use super::mesh::{Mesh, Taps};
use super::survey::Survey;
use crate::Result;
use crate::simd::{update, vectorised};

/// A survey laid on a mesh.
pub struct Acquisition {
    pub sources: Vec<Taps>,
    /// Each distinct receiver position.
    stations: Vec<Taps>,
    /// For each shot and channel, its station if the trace is fitted.
    channels: Vec<Vec<Option<usize>>>,
}

impl Acquisition {
    pub fn new(survey: &Survey, medium: &Medium) -> Self {
        let (mut known, mut stations) = (std::collections::HashMap::new(), Vec::new());
        let mut station = |position: [f64; 2]| {
            *known.entry(position.map(f64::to_bits)).or_insert_with(|| {
                stations.push(medium.mesh.taps(position));
                stations.len() - 1
            })
        };
        let channels =
            survey.receivers.iter().map(|shot| shot.iter().map(|place| place.map(&mut station)).collect()).collect();
        let source = |&position: &[f64; 2]| {
            let strength = medium.source_strength(position);
            medium.mesh.taps(position).into_iter().map(|(row, weight)| (row, strength * weight)).collect()
        };
        Self { sources: survey.sources.iter().map(source).collect(), stations, channels }
    }

    pub fn channels(&self) -> usize {
        self.channels[0].len()
    }
}

/// What the batches of one frequency share.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub mesh: &'a Mesh,
    pub acquisition: &'a Acquisition,
    pub operator: &'a Operator,
}

/// Holds two batches of wavefields, and a third if a solve has needed a correction.
#[derive(Default)]
pub struct Batch {
    /// Each lane's shot, whose receivers it has.
    pub shots: Vec<usize>,
    /// For each lane and channel: what was last sampled, or is to be sent back.
    pub traces: Vec<Complex32>,
    /// Its share of a result on the solution's grid.
    pub image: Vec<f32>,
    forward: Wavefield,
    /// The scattered wavefields, and then the adjoint ones.
    second: Wavefield,
    spare: Wavefield,
    /// The stations that any lane uses, and a row of lanes for each.
    used: Vec<usize>,
    at_stations: Vec<f32>,
}

impl Batch {
    /// Solves for the shots, or for one mixture of all the sources in each lane, and samples the
    /// traces. Unless `everywhere`, the wavefields are only found near the receivers.
    pub fn shoot(&mut self, scene: Scene<'_>, mixtures: &[Vec<f32>], everywhere: bool) -> Result<()> {
        let Scene { mesh, acquisition, operator } = scene;
        let mut is_used = vec![false; acquisition.stations.len()];
        self.shots
            .iter()
            .flat_map(|&shot| acquisition.channels[shot].iter().flatten())
            .for_each(|&station| is_used[station] = true);
        self.used = (0..is_used.len()).filter(|&station| is_used[station]).collect();
        self.forward.clear(&mesh.tree, self.shots.len());
        let mut fire = |lane: usize, shot: usize, strength: f32| {
            // A source on bare nodes would be 27 % too strong at four points a wavelength.
            for &(row, tap) in &acquisition.sources[shot] {
                for (row, weight) in mesh.spread(row, operator.mass) {
                    self.forward.source_row(&mesh.tree, row)[lane] += strength * tap * weight;
                }
            }
        };
        for (lane, &shot) in self.shots.iter().enumerate() {
            match mixtures.get(lane) {
                Some(mixture) => mixture.iter().enumerate().for_each(|(shot, &strength)| fire(lane, shot, strength)),
                None => fire(lane, shot, 1.0),
            }
        }
        let wanted = (!everywhere).then(|| self.receiver_rows(acquisition));
        operator.factor.solve(&mesh.tree, &mut self.forward, &mut self.spare, wanted.as_deref())?;
        self.sample(acquisition, false);
        Ok(())
    }

    /// Makes the traces their first-order change under this change of the velocity.
    pub fn scatter(&mut self, scene: Scene<'_>, change: &[f32]) -> Result<()> {
        let Scene { mesh, acquisition, operator } = scene;
        Imaging { mesh, operator, forward: &self.forward }.scatter(change, &mut self.second);
        let wanted = self.receiver_rows(acquisition);
        operator.factor.solve(&mesh.tree, &mut self.second, &mut self.spare, Some(&wanted))?;
        self.sample(acquisition, true);
        Ok(())
    }

    /// Adds the Jacobian's transpose times the traces to the image. The matrix is symmetric, so the
    /// adjoint wavefield is the ordinary one of the conjugate traces.
    pub fn pull_back(&mut self, scene: Scene<'_>) -> Result<()> {
        let (Scene { mesh, acquisition, operator }, width) = (scene, self.forward.width());
        self.used.iter().for_each(|station| self.at_stations[2 * width * station..][..2 * width].fill(0.0));
        for (lane, (&shot, traces)) in self.shots.iter().zip(self.traces.chunks(acquisition.channels())).enumerate() {
            for (station, trace) in acquisition.channels[shot].iter().zip(traces) {
                if let Some(station) = station {
                    self.at_stations[2 * width * station + lane] += trace.re;
                    self.at_stations[2 * width * station + width + lane] -= trace.im;
                }
            }
        }
        self.second.clear(&mesh.tree, width);
        vectorised(
            #[inline(always)]
            || {
                for &station in &self.used {
                    for &(row, tap) in &acquisition.stations[station] {
                        let lanes = &self.at_stations[2 * width * station..];
                        update(self.second.source_row(&mesh.tree, row), [lanes], |sum, [value]| sum + tap * value);
                    }
                }
            },
        );
        operator.factor.solve(&mesh.tree, &mut self.second, &mut self.spare, None)?;
        Imaging { mesh, operator, forward: &self.forward }.correlate(&self.second, &mut self.image);
        Ok(())
    }

    /// Adds the pseudo-Hessian of sources with these spectra to the image.
    pub fn illuminate(&mut self, Scene { mesh, operator, .. }: Scene<'_>, spectra: &[Complex32]) {
        let energies: [f32; BATCH] = std::array::from_fn(|lane| spectra.get(lane).map_or(0.0, Complex32::norm_sqr));
        Imaging { mesh, operator, forward: &self.forward }.illuminate(&energies, &mut self.image);
    }

    fn receiver_rows(&self, acquisition: &Acquisition) -> Vec<u32> {
        self.used.iter().flat_map(|&station| &acquisition.stations[station]).map(|&(row, _)| row).collect()
    }

    fn sample(&mut self, acquisition: &Acquisition, is_scattered: bool) {
        let field = if is_scattered { &self.second } else { &self.forward };
        let width = field.width();
        self.at_stations.resize(2 * BATCH * acquisition.stations.len(), 0.0);
        vectorised(
            #[inline(always)]
            || {
                for &station in &self.used {
                    let lanes = &mut self.at_stations[2 * width * station..][..2 * width];
                    lanes.fill(0.0);
                    for &(row, tap) in &acquisition.stations[station] {
                        update(lanes, [field.row(row)], |sum, [value]| sum + tap * value);
                    }
                }
            },
        );
        self.traces.clear();
        for (lane, &shot) in self.shots.iter().enumerate() {
            let lanes = &self.at_stations[lane..];
            let trace = |station: usize| Complex32::new(lanes[2 * width * station], lanes[2 * width * station + width]);
            self.traces.extend(acquisition.channels[shot].iter().map(|station| station.map_or(Complex32::ZERO, trace)));
        }
    }
}
