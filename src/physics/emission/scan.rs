//! The geometry, the counts, and the other arrays in data space.

use std::path::Path;
use std::rc::Rc;

use super::kind_name;
use super::simulated::Simulated;
use crate::config::Config;
use crate::error::Blame;
use crate::field::{DataField, DataLayout};
use crate::formats::interfile::{Geometry, Header, open_projections};
use crate::formats::{Array, ArraySpec, checked_len, extension};
use crate::{Error, Result, refuse, require};

/// The most bins in one view.
const MAX_VIEW: usize = 1 << 30;

pub struct Scan {
    pub geometry: Geometry,
    counts: Option<Array>,
    pub simulated: Option<Simulated>,
}

/// The header that a spec names, if it names projections in Interfile.
fn header(config: &Config, key: &str, spec: &ArraySpec) -> Result<Option<Header>> {
    let names_header = |word: &&str| matches!(extension(Path::new(word)).as_str(), "hs" | "hdr" | "h33" | "stir");
    spec.word().filter(names_header).map(|word| Header::read(&config.input(key, word)?)).transpose().at(key)
}

fn projections(config: &Config, key: &str, header: &Header, geometry: &Geometry) -> Result<Array> {
    let array = open_projections(header, geometry)?;
    array.files.iter().for_each(|path| config.note_input(key, path));
    Ok(array)
}

impl Scan {
    /// The geometry comes from the data's header, the template, the modality's table at `table_key`
    /// (which `described` reads, and which has defaults), or a file that `simulate` wrote.
    pub fn open(config: &Config, table_key: &str, described: impl FnOnce() -> Result<Geometry>) -> Result<Self> {
        const DATA: &str = "problem.data";
        let (mut counts, mut stored, mut simulated) = (None, None, None);
        if let Some(spec) = &config.optional::<ArraySpec>(DATA)? {
            if let Some(header) = header(config, DATA, spec)? {
                let geometry = Geometry::read(&header).at(DATA)?;
                counts = Some(projections(config, DATA, &header, &geometry).at(DATA)?);
                stored = Some(geometry);
            } else {
                let array = spec.open(config, DATA)?;
                simulated = Simulated::open(config, &array).at(DATA)?;
                stored = simulated.as_ref().map(|simulated| simulated.geometry.clone());
                counts = Some(array);
            }
        }
        let given = match &config.optional::<String>("problem.template")? {
            Some(path) => {
                const KEY: &str = "problem.template";
                require!(!config.has(table_key), at KEY, "cannot be mixed with [{table_key}], which also gives the geometry");
                Some((KEY, Header::read(&config.input(KEY, path)?).and_then(|header| Geometry::read(&header)).at(KEY)?))
            }
            None if config.has(table_key) || counts.is_none() => Some((table_key, described()?)),
            None => None,
        };
        let (key, geometry) = match (given, stored) {
            (Some((key, given)), Some(stored)) if !agree(&given, &stored) => {
                refuse!(at key, "gives another geometry than problem.data has; leave it out")
            }
            (_, Some(stored)) => (DATA, stored),
            (Some(given), None) => given,
            (None, None) => refuse!(at DATA, "has no geometry of its own; add problem.template or [{table_key}]"),
        };
        let (wanted, found) = (config.word("problem.kind").unwrap_or_default(), kind_name(&geometry));
        require!(wanted == found, at key, "describes {found} data, but problem.kind is {wanted}");
        let shape = geometry.shape();
        require!(checked_len(&shape[1..]).at(key)? <= MAX_VIEW, at key, "a view of {:?} is past the limit of 2^30 bins", &shape[1..]);
        if let Some(counts) = &counts {
            require!(counts.shape() == shape && counts.components() == 1, at DATA, "{} has shape {:?}, but the geometry needs real data of {shape:?}", counts.name, counts.shape());
        }
        Ok(Self { geometry, counts, simulated })
    }

    /// This rank's counts; zeros if they are to be simulated. Collective.
    pub fn counts(&self, layout: &Rc<DataLayout>, simulating: bool) -> Result<DataField<f32>> {
        match self.counts.as_ref().filter(|_| !simulating) {
            Some(counts) => layout.comm.agree(read_views(counts, layout)).at("problem.data"),
            None => layout.comm.agree(zeros(layout)),
        }
    }

    /// The layout of one time bin of `layout`'s views.
    pub fn timeless(&self, layout: &DataLayout) -> Rc<DataLayout> {
        let len = self.geometry.shape().iter().rev().take(2).product();
        let pieces = (0..layout.blocks()).map(|view| 0..layout.piece(view).len().min(len)).collect();
        DataLayout::from_pieces(&vec![len; layout.blocks()], pieces, 1, &layout.comm)
    }

    /// The array of this name in the data's file, if `simulate` wrote one.
    pub fn stored(&self, name: &str) -> Result<Option<Array>> {
        self.simulated.as_ref().map_or(Ok(None), |simulated| simulated.array(name)).at("problem.data")
    }

    /// The term at `key`, if there is one: a number, projections, or an array of the data's shape.
    /// Failing that, it is `stored`. A factor may leave out the time bins. Collective.
    pub fn term(
        &self,
        config: &Config,
        key: &str,
        stored: Option<Array>,
        layout: &Rc<DataLayout>,
        is_factor: bool,
    ) -> Result<Option<DataField<f32>>> {
        let spec = config.optional::<ArraySpec>(key)?;
        let (shape, timeless) = (self.geometry.shape(), without_time(&self.geometry));
        let read = || {
            if let Some(value) = spec.as_ref().and_then(ArraySpec::number) {
                let mut field = zeros(&if is_factor { self.timeless(layout) } else { layout.clone() })?;
                field.local_mut().fill(value as f32);
                return Ok(Some(field));
            }
            let open = |spec: &ArraySpec| {
                let Some(header) = header(config, key, spec)? else { return spec.open(config, key) };
                let own = Geometry::read(&header)?;
                let fits = agree(&own, &self.geometry) || (is_factor && agree(&own, &timeless));
                require!(fits, "{} has another geometry than the data", header.path.display());
                projections(config, key, &header, &own)
            };
            let Some(array) = spec.as_ref().map(open).transpose()?.or(stored) else { return Ok(None) };
            let is_timeless = is_factor && array.shape() == timeless.shape();
            let fits = array.components() == 1 && (is_timeless || array.shape() == shape);
            require!(fits, "{} has shape {:?}, but the data have {shape:?}", array.name, array.shape());
            read_views(&array, &if is_timeless { self.timeless(layout) } else { layout.clone() }).map(Some)
        };
        let Some(field) = layout.comm.agree(read()).at(key)? else { return Ok(None) };
        let is_bad = field.local().iter().any(|value| !(0.0..f32::INFINITY).contains(value));
        require!(!layout.comm.any(is_bad), at key, "must be finite, and not negative");
        Ok(Some(field))
    }
}

fn zeros(layout: &Rc<DataLayout>) -> Result<DataField<f32>> {
    let len = layout.batch_len(&layout.local_blocks());
    Vec::<f32>::new()
        .try_reserve_exact(len)
        .map_err(|_| Error::input(format!("{len} bins do not fit in a rank's memory")))?;
    Ok(DataField::zeros(layout))
}

fn read_views(array: &Array, layout: &Rc<DataLayout>) -> Result<DataField<f32>> {
    let mut field = zeros(layout)?;
    for view in layout.local_blocks() {
        field.block_mut(view).copy_from_slice(&array.read_plane(view)?);
    }
    Ok(field)
}

fn without_time(geometry: &Geometry) -> Geometry {
    let mut geometry = geometry.clone();
    if let Geometry::Pet(scanner) = &mut geometry {
        scanner.time_of_flight = None;
    }
    geometry
}

/// Whether two geometries are the same, but for the rounding of a header's numbers.
fn agree(one: &Geometry, other: &Geometry) -> bool {
    let numbers = |geometry: &Geometry| match geometry {
        Geometry::Pet(scanner) => {
            let width = if scanner.arc_corrected { scanner.bin_mm } else { -(scanner.detectors_per_ring as f64) };
            let timing = scanner.time_of_flight.iter().flat_map(|timing| [timing.bin_ps, timing.fwhm_ps]);
            let segments = scanner
                .segments
                .iter()
                .flat_map(|segment| [segment.least_difference, segment.greatest_difference, segment.planes as i32]);
            let lengths = [width, scanner.radius_mm, scanner.ring_spacing_mm, scanner.view_offset_deg];
            lengths.into_iter().chain(timing).chain(segments.map(f64::from)).collect::<Vec<_>>()
        }
        Geometry::Spect(camera) => {
            let extent = if camera.clockwise { camera.extent_deg } else { -camera.extent_deg };
            [&[camera.bin_mm, camera.row_mm, camera.start_deg, extent], &camera.radii_mm[..]].concat()
        }
    };
    let (ours, theirs) = (numbers(one), numbers(other));
    (one.modality(), one.shape(), ours.len()) == (other.modality(), other.shape(), theirs.len())
        && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= 1e-4 * (1.0 + a.abs()))
}
