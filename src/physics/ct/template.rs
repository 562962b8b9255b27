//! The config that `resolvent init ct` prints.

use std::path::Path;

use super::Settings;
use super::scan::Scan;
use crate::Result;
use crate::config::Config;

pub fn write(data: Option<&Path>) -> Result<String> {
    let Some(path) = data else { return Ok(include_str!("../../../configs/ct.toml").into()) };
    let data = toml::Value::from(path.to_string_lossy().as_ref());
    let config = Config::parse(&format!("problem.data = {data}"), Path::new("init"), &[])?;
    let scan = Scan::open(&config, &config.read::<Settings>("problem")?)?;
    let shape = scan.frames.as_ref().map_or(&[1][..], |frames| frames.data.shape());
    let angles = match &scan.angles_deg {
        Some(angles) => format!(
            "# The file gives {} angles, from {:.2} to {:.2} degrees.",
            angles.len(),
            angles[0],
            angles[angles.len() - 1]
        ),
        None => format!(
            "# The file gives no angles: check this guess.\nangles_deg = {{ start = 0, step = {:?}, count = {} }}",
            180.0 / shape[0] as f64,
            shape[0]
        ),
    };
    let centre = scan.centre.map_or("# centre = \"auto\"".into(), |centre| format!("centre = {centre:?}"));
    let pixel_size = scan.pixel_size.unwrap_or(1.0);
    Ok(format!(
        r#"[problem]
kind = "ct"
data = {data}  # frames of shape {shape:?}
{angles}
pixel_size = {pixel_size:?}  # the solution is attenuation per this unit of length
{centre}  # the column that the axis falls on

# With no solver or regulariser named, Resolvent adds a mild TV and keeps the solution non-negative.
# [[regulariser]]
# kind = "tv"
# relative_weight = 1e-4

# [loss]
# kind = "student-t"  # for zingers and other outliers

# [stop]
# passes = 50
# wall_time = "55m"  # checkpoint and stop before the queue's limit; the same command resumes
"#
    ))
}
