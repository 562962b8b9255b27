//! Orthogonal wavelet filters, factored into plane rotations.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Daubechies' wavelets, by their vanishing moments. Haar's has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    Haar,
    Db2,
    Db3,
    Db4,
}

impl Family {
    /// The low-pass filter, up to its scale (Daubechies, Ten Lectures on Wavelets, table 6.1).
    fn low_pass(self) -> &'static [f64] {
        match self {
            Self::Haar => &[1.0, 1.0],
            Self::Db2 => &[0.482962913144534, 0.836516303737808, 0.224143868042013, -0.129409522551260],
            Self::Db3 => &[
                0.332670552950083,
                0.806891509311093,
                0.459877502118492,
                -0.135011020010255,
                -0.085441273882027,
                0.035226291885710,
            ],
            Self::Db4 => &[
                0.230377813308897,
                0.714846570552916,
                0.630880767929859,
                -0.027983769416860,
                -0.187034811719093,
                0.030841381835561,
                0.032883011666885,
                -0.010597401785069,
            ],
        }
    }

    /// The angles of the lattice form (Vaidyanathan and Hoang, 1988): stage k turns each pair
    /// (`even[i]`, `odd[i + k]`), and leaves the low band in `even`. Rotations are orthogonal
    /// whatever the rounding of the table, and work in place.
    pub(super) fn angles(self) -> Vec<f64> {
        let mut low = self.low_pass().to_vec();
        let mut angles = Vec::new();
        while low.len() > 2 {
            let high = |tap: usize| low[low.len() - 1 - tap] * if tap.is_multiple_of(2) { -1.0 } else { 1.0 };
            let angle = (-high(0)).atan2(low[0]);
            low = (0..low.len() - 2).map(|tap| angle.cos() * low[tap] - angle.sin() * high(tap)).collect();
            angles.push(angle);
        }
        angles.push(low[1].atan2(low[0]));
        angles.reverse();
        angles
    }
}
