//! Positron emission tomography on a cylindrical scanner.

mod projector;
pub mod scanner;
mod timing;

use std::rc::Rc;

pub use self::projector::Projector;
use self::projector::radial_mm;
use super::emission::{Acquisition, Extent, Operator, Placement, Sampling, Scan, Settings, Volume, template};
use super::{AnyProblem, Linear, Registration, Setup};
use crate::config::Keys;
use crate::field::{DataField, DataLayout};
use crate::formats::interfile::{Geometry, Scanner};
use crate::simd::Level;
use crate::{Result, refuse, require};

pub const REGISTRATION: Registration = Registration {
    name: "pet",
    build,
    template: |data| {
        data.map_or(Ok(include_str!("../../../configs/pet.toml").into()), |path| {
            template::write("pet", scanner::KEY, path, MODEL_KEYS)
        })
    },
    keys: || {
        Keys::of::<Settings>().and("scanner", Keys::of::<scanner::Table>(), "The scanner, if no header describes it.")
    },
    own_keys: &[],
};

const MODEL_KEYS: &str = r#"# multiplicative = "mult_factors.hs"  # m; or give its two parts:
# efficiency = "efficiency.hs"
# attenuation = "mu.hv"  # 1/cm
# additive = "additive_term.hs"
# background = "randoms_and_scatter.hs"
# resolution_fwhm_mm = 4.0
"#;

fn build(setup: &Setup<'_>) -> Result<AnyProblem> {
    let (config, comm) = (setup.config, setup.comm);
    let scan = comm.agree(Scan::open(config, scanner::KEY, || scanner::read(config).map(Geometry::Pet)))?;
    let settings = Settings::read(config, &["scanner"])?;
    require!(settings.multiplicative.is_none() || settings.attenuation.is_none(), at "problem.attenuation", "cannot be mixed with problem.multiplicative, which already holds it; use problem.efficiency");
    let Geometry::Pet(scanner) = scan.geometry.clone() else { refuse!("pet needs a scanner's geometry") };
    let placement = comm.agree(Placement::new(setup, &settings, &scan, own_extent(&scanner)))?;
    let sampling = settings.sampling(config, central_bin_mm(&scanner), &placement.volume);
    let mut operator = Operator::new(Projector::new(&scanner, &placement.volume, sampling, Level::current()));
    let attenuation = comm.agree(placement.attenuation(config))?;

    let acquisition = Acquisition { settings, scan, placement, summary: summary(&scanner), attenuation: None };
    let layout = acquisition.deal(setup)?;
    operator.factors = acquisition.given_factors(config, &layout)?;
    if let Some((map, volume)) = attenuation {
        operator.scale_by(survival(&scanner, &map, &volume, &acquisition.scan.timeless(&layout)));
    }
    acquisition.into_problem(setup, &layout, operator)
}

fn summary(scanner: &Scanner) -> String {
    let Scanner { rings, detectors_per_ring, views, bins, segments, .. } = scanner;
    format!(
        "PET: {rings} rings of {detectors_per_ring} detectors; {views} views of {} sinograms in {} segments, {bins} {}bins{}",
        scanner.planes(),
        segments.len(),
        if scanner.arc_corrected { "arc-corrected " } else { "" },
        scanner.time_of_flight.map_or(String::new(), |timing| format!(", {} time bins", timing.bins))
    )
}

fn central_bin_mm(scanner: &Scanner) -> f64 {
    radial_mm(scanner, (scanner.bins / 2) as f64 + 1.0)
}

/// STIR's default image: planes half a ring apart, and voxels a bin wide out to the last bin.
fn own_extent(scanner: &Scanner) -> Extent {
    let span = |segment: &crate::formats::interfile::Segment| {
        if segment.is_compressed() { segment.planes } else { 2 * segment.planes - 1 }
    };
    let planes = scanner.segments.iter().map(span).max().unwrap_or(1);
    let side = 2 * (-radial_mm(scanner, 0.0) / scanner.bin_mm).ceil() as usize + 1;
    let spacing = vec![scanner.ring_spacing_mm / 2.0, scanner.bin_mm, scanner.bin_mm];
    Extent { shape: vec![planes, side, side], spacing, offset: [0.0; 3] }
}

/// exp(-line integral) of a map in 1/cm, for this rank's views.
fn survival(scanner: &Scanner, map: &[f32], volume: &Volume, layout: &Rc<DataLayout>) -> DataField<f32> {
    let scanner = Scanner { time_of_flight: None, ..scanner.clone() };
    let sampling = Sampling { unit_mm: 10.0, ..Sampling::fitting(central_bin_mm(&scanner), volume) };
    let mut survival = DataField::zeros(layout);
    Operator::new(Projector::new(&scanner, volume, sampling, Level::current())).forward(
        map,
        &layout.local_blocks(),
        survival.local_mut(),
    );
    survival.local_mut().iter_mut().for_each(|integral| *integral = (-*integral).exp());
    survival
}
