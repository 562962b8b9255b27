//! Passes to the PETRIC challenge's thresholds on a small thorax, for the tests and the benchmark.

use crate::support::Folder;

/// Each region's activity in the phantom, from and to.
const REGIONS: [(&str, f64, f64); 5] =
    [("body", 0.1, 9.0), ("background", 0.99, 1.01), ("lung", 0.29, 0.31), ("heart", 3.7, 4.3), ("lesion", 4.5, 9.0)];

pub struct Challenge {
    folder: Folder,
    /// The optimum's mean and root mean square in each region.
    moments: Vec<[f64; 2]>,
}

impl Challenge {
    /// A scan of this many counts, 40 % of them background, with the default prior and its optimum.
    pub fn new(counts: f64, seed: u64) -> Self {
        let folder = Folder::with_job(&format!(
            r#"seed = {seed}
               simulate = {{ truth = "thorax", counts = {counts:e} }}
               solution = {{ shape = [5, 64, 64], spacing = 5 }}
               parallel.threads = 1
               stop.tolerance = 0
               [problem]
               kind = "pet"
               attenuation = "thorax"
               resolution_fwhm_mm = 4
               background = {:e}
               scanner = {{ rings = 3, detectors_per_ring = 300, bins = 97, ring_spacing_mm = 10 }}"#,
            0.4 * counts / f64::from(150 * 9 * 97)
        ));
        let optimum =
            folder.solve(1, "stop.passes=50 output.history_every=50 output.export=[\"optimum.npy\"]").solution();
        let activity = resolvent::physics::emission::phantom::activity("thorax", [5, 64, 64]).unwrap();
        let moments = REGIONS.map(|(name, low, high)| {
            let mask: Vec<_> =
                activity.iter().map(|&value| f64::from((low..high).contains(&f64::from(value)))).collect();
            folder.write_array(&format!("{name}.npy"), &[5, 64, 64], mask.clone());
            let mean = |power: i32| {
                optimum.iter().zip(&mask).map(|(x, inside)| inside * x.powi(power)).sum::<f64>()
                    / mask.iter().sum::<f64>()
            };
            [mean(1), mean(2).sqrt()]
        });
        Self { folder, moments: moments.to_vec() }
    }

    /// The whole pass from which, up to `most`, the root mean square error in the body and in the
    /// background stays under 1 % of the background's mean, and every region's mean within 0.5 % of it.
    pub fn passes(&self, overrides: &str, most: usize) -> Option<f64> {
        let regions: String = REGIONS.iter().map(|(name, ..)| format!(" output.regions.{name}={name}.npy")).collect();
        let result = self.folder.solve(
            1,
            &format!("{overrides} stop.passes={most} solution.reference=optimum.npy output.history_every=1 output.metrics=[\"error\",\"mean\"]{regions}"),
        );
        let (passes, background) = (result.values("history/passes"), self.moments[1][0]);
        let mut holds = vec![true; passes.len()];
        for (index, ((name, ..), [mean, rms])) in REGIONS.iter().zip(&self.moments).enumerate() {
            let [errors, means] = ["error", "mean"].map(|metric| result.values(&format!("history/{metric}_{name}")));
            for (row, holds) in holds.iter_mut().enumerate() {
                *holds &= (index > 1 || errors[row] * rms < 0.01 * background)
                    && (means[row] - mean).abs() < 0.005 * background;
            }
        }
        passes.get(holds.iter().rposition(|holds| !holds)? + 1).map(|passes| passes.round())
    }
}
