//! Single-photon emission tomography with a parallel-hole collimator.

pub mod camera;
mod collimator;
mod projector;

pub use self::collimator::Collimator;
pub use self::projector::Projector;
use super::emission::{Acquisition, Extent, Operator, Placement, Scan, Settings, template};
use super::{AnyProblem, Registration, Setup};
use crate::config::{Config, Keys};
use crate::formats::interfile::{Camera, Geometry};
use crate::simd::Level;
use crate::{Result, refuse, require};

pub const REGISTRATION: Registration = Registration {
    name: "spect",
    build,
    template: |data| {
        data.map_or(Ok(include_str!("../../../configs/spect.toml").into()), |path| {
            template::write("spect", camera::KEY, path, MODEL_KEYS)
        })
    },
    keys,
    own_keys: &[],
};

const MODEL_KEYS: &str = r#"# attenuation = "mu.hv"  # 1/cm, on the solution's grid
# collimator = { sigma_mm = 1.466, slope = 0.0163 }  # a Gaussian of sigma_mm + slope x distance
# efficiency = "uniformity.hs"  # m
# background = "scatter.hs"
"#;
/// The widest blur, in pixels. Time and memory grow with its square.
const MAX_DEVIATION: f64 = 24.0;

fn keys() -> Keys {
    Keys::of::<Settings>().and("camera", Keys::of::<camera::Table>(), "The camera, if no header describes it.").and(
        "collimator",
        Keys::of::<Collimator>(),
        "A Gaussian blur that widens with depth. By default, none.",
    )
}

fn build(setup: &Setup<'_>) -> Result<AnyProblem> {
    let (config, comm) = (setup.config, setup.comm);
    let scan = comm.agree(Scan::open(config, camera::KEY, || camera::read(config).map(Geometry::Spect)))?;
    let settings = Settings::read(config, &["camera", "collimator"])?;
    let Geometry::Spect(camera) = scan.geometry.clone() else { refuse!("spect needs a camera's geometry") };
    let Camera { rows, bins, row_mm, bin_mm, .. } = camera;
    let own = Extent { shape: vec![rows, bins, bins], spacing: vec![row_mm, bin_mm, bin_mm], offset: [0.0; 3] };
    let placement = comm.agree(Placement::new(setup, &settings, &scan, own))?;
    let collimator = collimator(config, &camera, placement.volume.reach())?;
    let attenuation = match comm.agree(placement.attenuation(config))? {
        Some((map, _)) => Some(map),
        None => comm.agree(placement.stored_attenuation(&scan))?,
    };
    let sampling = settings.sampling(config, bin_mm, &placement.volume);
    let mut operator = Operator::new(Projector::new(
        &camera,
        &placement.volume,
        sampling,
        collimator,
        attenuation.as_deref(),
        Level::current(),
    ));

    let summary = format!(
        "SPECT: {} views of {rows} x {bins} pixels over {} degrees, {} attenuation, {} collimator blur",
        camera.views(),
        camera.extent_deg,
        if attenuation.is_some() { "with" } else { "without" },
        if collimator.deviation_mm(1.0) > 0.0 { "with" } else { "without" }
    );
    let acquisition = Acquisition { settings, scan, placement, summary, attenuation };
    let layout = acquisition.deal(setup)?;
    operator.factors = acquisition.given_factors(config, &layout)?;
    acquisition.into_problem(setup, &layout, operator)
}

fn collimator(config: &Config, camera: &Camera, reach_mm: f64) -> Result<Collimator> {
    const KEY: &str = "problem.collimator";
    let collimator: Collimator = config.optional(KEY)?.unwrap_or_default();
    require!(collimator.sigma_mm >= 0.0 && collimator.slope >= 0.0, at KEY, "sigma_mm and slope must not be negative");
    let widest = collimator.widest_deviation_mm(camera, reach_mm) / camera.bin_mm.min(camera.row_mm);
    require!(widest <= MAX_DEVIATION, at KEY, "blurs by a sigma of {widest:.0} pixels, which is past the limit of {MAX_DEVIATION}");
    Ok(collimator)
}
