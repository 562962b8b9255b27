//! The config that `resolvent init seismic` prints.

use std::path::Path;

use super::records::{Records, Values};
use super::settings::Settings;
use super::survey::Survey;
use crate::config::Config;
use crate::{Result, refuse};

/// The start that is guessed for data alone, in m/s.
const WATER: f64 = 1500.0;

pub fn write(data: Option<&Path>) -> Result<String> {
    let Some(path) = data else { return Ok(include_str!("../../../configs/seismic.toml").into()) };
    let data = toml::Value::from(path.to_string_lossy().as_ref());
    let open = |extra: &str| {
        let config = Config::parse(&format!("[problem]\ndata = {data}\n{extra}"), Path::new("init"), &[])?;
        Records::open(&config, &Settings::read(&config)?)
    };
    let (mut records, mut headers) = (open("")?, "");
    let is_in_the_air = |survey: &Survey| survey.places().all(|place| place[1] < 0.0);
    if matches!(records.values, Some(Values::Records(..))) && records.survey.as_ref().is_some_and(is_in_the_air) {
        headers = "headers = { source_z = \"selev\", receiver_z = \"gelev\" }  # a guess: the elevations are depths. On land, remove this and set origin_m\n";
        records = open(headers)?;
    }
    let Some(survey) = &records.survey else {
        refuse!("{} gives no geometry; start from `resolvent init seismic`, and set problem.data", path.display());
    };
    let (frequencies, grid) = match (&records.simulated, &records.values) {
        (None, Some(Values::Records(traces, _))) => guess(survey, 0.5 / traces.interval),
        _ => ("# The file gives the frequencies, the survey and the grid.".into(), String::new()),
    };
    Ok(format!(
        r#"[problem]
kind = "seismic"
data = {data}  # {} shots, {} traces
{headers}{frequencies}
# free_surface = true
# min_offset_m = 100

[solution]
initial = {WATER:?}  # replace this with a smooth model in m/s, as (z, x)
{grid}# lower = 1500
# upper = 5000
# fixed = {{ slice = "0:10" }}  # rows of water

# [loss]
# kind = "student-t"  # for bad traces that are not marked

[stop]
passes = 20  # in each stage
"#,
        survey.sources.len(),
        survey.traces()
    ))
}

/// A grid of 200 cells along the line and a third as deep, and the frequencies that it can carry.
fn guess(survey: &Survey, nyquist: f64) -> (String, String) {
    let [[left, right], [top, bottom]] = [0, 1].map(|axis| {
        survey.places().fold([f64::MAX, f64::MIN], |[low, high], place| [low.min(place[axis]), high.max(place[axis])])
    });
    let round = |value: f64| format!("{value:.1e}").parse().unwrap_or(value);
    let (top, spacing): (f64, f64) = (top.min(0.0), round((right - left).max(bottom - top.min(0.0)) / 200.0));
    let shape =
        [(bottom - top).max((right - left) / 3.0), right - left].map(|extent| (extent / spacing).ceil() as usize + 4);
    let highest = (WATER / (5.0 * spacing)).min(nyquist / 4.0);
    let stages = [[0.2, 0.3], [0.4, 0.55], [0.75, 1.0]].map(|stage| stage.map(|share| round(share * highest)));
    (
        format!("frequencies_hz = {stages:?}  # stages; a guess, so check them against the data's band"),
        format!(
            "shape = {shape:?}\nspacing = {spacing:?}\norigin_m = {:?}  # x and z of the first node\n",
            [left, top]
        ),
    )
}
