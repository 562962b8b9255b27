//! The whole config as a JSON Schema for editors, and as the manual's reference page. Both come from
//! the settings structs.

mod reference;

use serde_json::{Value, json};

pub use reference::markdown;

use crate::config::{Auto, Keys};
use crate::estimator::SubsetSettings;
use crate::formats::ArraySpec;
use crate::job::{AutoWeightSettings, OutputSettings, ParallelSettings, SimulateSettings, StopSettings};
use crate::loss::LossSettings;
use crate::physics::{KINDS, SolutionSettings};
use crate::regulariser::RegulariserSettings;
use crate::solver::SolverSettings;
use crate::train::TrainSettings;
use crate::tune::TuneSettings;

/// Each top-level key with its meaning, in the order that the reference has them.
fn tables() -> Vec<(&'static str, &'static str, Keys)> {
    let problem = Keys::chosen_by("kind", KINDS.iter().map(|kind| (kind.name, "", (kind.keys)())).collect());
    let weights = "A weight on each datum, not negative, in the data's shape.";
    let regulariser = RegulariserSettings::keys()
        .and("weight", Keys::of::<Auto<f64>>(), "The factor on R(x) in the objective, or `\"auto\"`.")
        .and("relative_weight", Keys::of::<f64>(), "In place of `weight`: one that follows the scale of the data.");
    vec![
        ("seed", "Drives every random choice: by default 0.", Keys::of::<u64>()),
        ("problem", "The physics and the data. No other table is required.", problem),
        (
            "loss",
            "How the data are fitted.",
            Keys::of::<LossSettings>().and("weights", Keys::of::<ArraySpec>(), weights),
        ),
        ("regulariser", "There may be several. `regulariser = []` asks for none.", regulariser.list()),
        ("solution", "The grid, the start and the constraints.", Keys::of::<SolutionSettings>()),
        ("subsets", "How the data are sampled.", Keys::of::<SubsetSettings>()),
        ("solver", "Left out, Resolvent picks a method and logs its choice.", Keys::of::<SolverSettings>()),
        ("stop", "When a run ends. Changing it continues the same run.", Keys::of::<StopSettings>()),
        ("parallel", "Ranks and threads. Changing it continues the same run.", Keys::of::<ParallelSettings>()),
        ("output", "What is written. Changing it continues the same run.", Keys::of::<OutputSettings>()),
        (
            "simulate",
            "Data from a known truth. In `run` it stands in for a missing `problem.data`.",
            Keys::of::<SimulateSettings>(),
        ),
        ("auto_weight", "How `weight = \"auto\"` is chosen.", Keys::of::<AutoWeightSettings>()),
        ("tune", "What `resolvent tune` learns, and from what. Other commands ignore it.", Keys::of::<TuneSettings>()),
        ("train", "What `resolvent train` learns, and from which images.", Keys::of::<TrainSettings>()),
    ]
}

pub fn json() -> Value {
    let whole = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Resolvent config",
        "type": "object",
        "additionalProperties": false,
    });
    tables().into_iter().fold(Keys(whole), |whole, (name, meaning, keys)| whole.and(name, keys, meaning)).0
}
