//! From a scan's samples to what is fitted: whitened, undersampled, compressed, and with coil maps.

use std::sync::Arc;

use num_complex::Complex32;

use super::calibration::Block;
use super::coils::{Coils, Mixing, birdcage};
use super::encoding::{Encoding, Scratch, Sites, centred};
use super::scan::{Samples, Scan};
use super::sense::{Frame, Maps};
use super::settings::Settings;
use super::values::{long_axes, on_samples, read_complex};
use super::wide::to_strips;
use super::{espirit, volume};
use crate::error::Blame;
use crate::formats::{Array, ArraySpec};
use crate::physics::Setup;
use crate::random::generator;
use crate::{Result, require};

const MAPS: &str = "problem.coil_maps";

/// The density compensation of samples off the grid.
pub type Areas = Option<Arc<Vec<f32>>>;

pub struct Prepared {
    pub frame: Frame,
    /// The samples of the coils that this rank holds; the others are empty.
    pub coils: Coils,
    /// One for each sample.
    pub weights: Option<Vec<f32>>,
    pub areas: Areas,
    /// The root-sum-of-squares image from before undersampling.
    pub reference: Option<Vec<f32>>,
    /// The most that the squares of all the maps add up to at a voxel.
    pub gain: f32,
}

/// What frames with the same coil maps share.
#[derive(Clone)]
struct Group {
    number: usize,
    compression: Option<Mixing>,
    maps: Arc<Maps>,
    gain: f32,
}

pub struct Preparer<'a> {
    setup: &'a Setup<'a>,
    settings: &'a Settings,
    scan: &'a Scan,
    holds: &'a [bool],
    /// Whether unsampled points of the grid stay in the data, as NaN.
    is_dense: bool,
    shape: [usize; 3],
    whitening: Option<Mixing>,
    maps: Option<Array>,
    mask: Option<Vec<f32>>,
    weights: Option<Vec<f32>>,
    group: Option<Group>,
    last: Option<(Arc<Encoding>, Areas)>,
}

impl<'a> Preparer<'a> {
    /// `holds` says which of the coils, after compression, are this rank's.
    pub fn new(
        setup: &'a Setup<'a>,
        settings: &'a Settings,
        scan: &'a Scan,
        holds: &'a [bool],
        is_dense: bool,
    ) -> Result<Self> {
        let noise = scan
            .noise
            .as_ref()
            .filter(|noise| settings.whiten && noise.iter().flatten().any(|value| *value != Complex32::ZERO));
        let sample_shape = scan.off_grid.as_ref().unwrap_or(&scan.shape);
        Ok(Self {
            setup,
            settings,
            scan,
            holds,
            is_dense,
            shape: volume(&scan.shape),
            whitening: noise.map(|noise| Mixing::whitening(noise)).transpose().at("problem.noise")?,
            maps: settings.given_maps(setup.config)?,
            mask: on_samples(setup.config, "problem.mask", &settings.mask, sample_shape)?,
            weights: on_samples(setup.config, "problem.sample_weights", &settings.sample_weights, sample_shape)?,
            group: None,
            last: None,
        })
    }

    pub fn is_whitening(&self) -> bool {
        self.whitening.is_some()
    }

    pub fn frame(&mut self, index: usize) -> Result<Prepared> {
        let mut samples = self.scan.source.read(index).at("problem.data")?;
        self.whitening.iter().for_each(|whitening| whitening.apply(&mut samples.coils));
        let reference = self.undersample(index, &mut samples)?;
        let number = if reference.is_some() || self.maps.is_some() { index } else { self.scan.source.group(index) };
        let group = match self.group.take().filter(|group| group.number == number) {
            Some(group) => group,
            None => self.calibrate(index, number, &samples, reference.is_some())?,
        };
        group.compression.iter().for_each(|compression| compression.apply(&mut samples.coils));
        let Samples { mut sites, mut coils } = samples;
        coils.iter_mut().zip(self.holds).filter(|(_, held)| !**held).for_each(|(coil, _)| *coil = Vec::new());
        if let (Sites::Grid(indices), true) = (&sites, self.is_dense) {
            for coil in coils.iter_mut().filter(|coil| !coil.is_empty()) {
                let mut dense = vec![Complex32::new(f32::NAN, f32::NAN); self.shape.iter().product()];
                indices.iter().zip(&*coil).for_each(|(&index, &value)| dense[index as usize] = value);
                *coil = dense;
            }
            sites = Sites::everywhere(self.shape);
        }
        let window = self.settings.window()?;
        let (encoding, areas) = self.last.take().filter(|(last, _)| last.sites == sites).unwrap_or_else(|| {
            let encoding = Encoding::new(self.shape, sites, window);
            let areas = encoding.areas().map(Arc::new);
            (Arc::new(encoding), areas)
        });
        let mut weights = self.weights.as_ref().map(|weights| match &encoding.sites {
            Sites::Grid(indices) => indices.iter().map(|&index| weights[index as usize]).collect(),
            Sites::Free(_) => weights.clone(),
        });
        if let Some(areas) = areas.as_ref().filter(|_| self.settings.density_weighting) {
            let weights = weights.get_or_insert_with(|| vec![1.0; areas.len()]);
            weights.iter_mut().zip(areas.iter()).for_each(|(weight, area)| *weight *= area);
        }
        let (maps, gain) = (group.maps.clone(), group.gain);
        (self.group, self.last) = (Some(group), Some((encoding.clone(), areas.clone())));
        Ok(Prepared { frame: Frame { encoding, maps }, coils, weights, areas, reference, gain })
    }

    /// Drops the samples that the mask and the pattern leave out, and returns the image from before.
    fn undersample(&self, index: usize, samples: &mut Samples) -> Result<Option<Vec<f32>>> {
        let pattern = self.settings.undersample.as_ref();
        let (Sites::Grid(indices), true) = (&samples.sites, pattern.is_some() || self.mask.is_some()) else {
            return Ok(None);
        };
        let random = &mut generator(self.setup.seed, "undersample", index as u64);
        let pattern = pattern.map(|pattern| pattern.mask(&self.scan.shape, random)).transpose()?;
        let keeps = |point: u32| {
            pattern.as_ref().is_none_or(|kept| kept[point as usize])
                && self.mask.as_ref().is_none_or(|mask| mask[point as usize] > 0.0)
        };
        let (mut squares, total) = (vec![0.0; self.shape.iter().product()], indices.len());
        if !self.setup.simulating && 10 * total < 7 * squares.len() {
            tracing::warn!(
                "warning: k-space is only {} % full, so the reference is itself aliased",
                100 * indices.len() / squares.len()
            );
        }
        let (whole, scratch) =
            (Encoding::new(self.shape, samples.sites.clone(), self.settings.window()?), &mut Scratch::default());
        for coil in &mut samples.coils {
            if !self.setup.simulating {
                whole.add_squares(coil, scratch, &mut squares);
            }
            *coil = coil.iter().zip(indices).filter(|(_, point)| keeps(**point)).map(|(&value, _)| value).collect();
        }
        samples.sites = Sites::Grid(indices.iter().copied().filter(|&point| keeps(point)).collect());
        require!(samples.sites.count() > 0, at "problem.mask", "keeps none of the samples");
        if index == 0 && !self.setup.simulating {
            tracing::info!(
                "keeping {} of the {total} samples, as problem.undersample or problem.mask asks",
                samples.sites.count()
            );
        }
        Ok(Some(squares.into_iter().map(|square| square.sqrt() as f32).collect()))
    }

    /// After undersampling, only the samples that are left may be used.
    fn calibrate(&self, index: usize, number: usize, own: &Samples, is_undersampled: bool) -> Result<Group> {
        let mut shared = if is_undersampled { None } else { self.scan.source.calibration(index).at("problem.data")? };
        if let (Some(whitening), Some(shared)) = (&self.whitening, &mut shared) {
            whitening.apply(&mut shared.coils);
        }
        let samples = shared.as_ref().unwrap_or(own);
        let compression =
            self.settings.virtual_coils.map(|count| Mixing::compression(&samples.coils, count)).transpose()?;
        let is_birdcage = self.settings.coil_maps.as_ref().and_then(ArraySpec::word) == Some("birdcage");
        let mut squares = vec![0.0; self.shape.iter().product()];
        let mut keep = |coil: usize, map: &[Complex32]| {
            squares.iter_mut().zip(map).for_each(|(square, value)| *square += value.norm_sqr());
            if self.holds[coil] { to_strips(map, self.shape[2]) } else { Vec::new() }
        };
        let given = |array: &Array, coil: usize| self.given_map(array, index, coil).at(MAPS);
        let maps = match (&self.maps, &self.whitening, &compression) {
            (Some(array), None, None) => {
                (0..self.scan.coils).map(|coil| Ok(keep(coil, &given(array, coil)?))).collect::<Result<_>>()?
            }
            (array, ..) => {
                let mut maps = match array {
                    Some(array) => (0..self.scan.coils).map(|coil| given(array, coil)).collect::<Result<_>>()?,
                    None if is_birdcage => birdcage(self.shape, self.scan.coils),
                    None => self.estimate(samples, compression.as_ref()).at(MAPS)?,
                };
                let mixings = self.whitening.iter().chain(&compression).filter(|_| array.is_some() || is_birdcage);
                mixings.for_each(|mixing| mixing.apply(&mut maps));
                maps.into_iter().enumerate().map(|(coil, map)| keep(coil, &map)).collect()
            }
        };
        let gain = squares.into_iter().fold(0.0, f32::max);
        require!(gain.is_normal(), at MAPS, "the maps are zero, or too large for single precision");
        Ok(Group { number, compression, maps: Arc::new(maps), gain })
    }

    fn estimate(&self, samples: &Samples, compression: Option<&Mixing>) -> Result<Coils> {
        // Neither one coil nor the root-sum-of-squares needs a calibration.
        let count = self.holds.len();
        if count == 1 || self.setup.config.word("solver.method").as_deref() == Some("zero-filled") {
            return Ok(vec![vec![Complex32::from((count as f32).sqrt().recip()); self.shape.iter().product()]; count]);
        }
        let mut block = Block::find(samples, self.shape, self.settings.espirit.calibration);
        compression.iter().for_each(|compression| compression.apply(&mut block.coils));
        espirit::maps(&block, self.shape, &self.settings.espirit)
    }

    /// One coil's map from (coil, image) or (frame, coil, image). It may leave out the margin, where it is then zero.
    fn given_map(&self, array: &Array, frame: usize, coil: usize) -> Result<Vec<Complex32>> {
        let Scan { frames, coils, shape, .. } = self.scan;
        let visible = self.scan.visible_shape();
        let fits = |frames: usize, image: &[usize]| {
            long_axes(array.shape()) == long_axes(&[&[frames, *coils], image].concat())
        };
        let found = [(1, shape), (*frames, shape), (1, &visible), (*frames, &visible)]
            .into_iter()
            .find(|(frames, image)| fits(*frames, image));
        let Some((frames, image)) = found else {
            crate::refuse!("{} has shape {:?}, but must hold {coils} maps of {visible:?}", array.name, array.shape());
        };
        let mut leading =
            [(frames, frame), (*coils, coil)].into_iter().filter(|&(len, _)| len > 1).map(|(_, index)| index);
        let map = read_complex(
            array,
            &array.shape().iter().map(|&len| if len > 1 { leading.next() } else { None }).collect::<Vec<_>>(),
        )?;
        if image == shape {
            return Ok(map);
        }
        let mut whole = vec![Complex32::ZERO; shape.iter().product()];
        centred(volume(image), self.shape).zip(map).for_each(|(voxel, value)| whole[voxel as usize] = value);
        Ok(whole)
    }
}
