//! The config that `resolvent init mri` prints.

use std::path::Path;

use super::scan::Scan;
use super::settings::Settings;
use crate::Result;
use crate::config::Config;

pub fn write(data: Option<&Path>) -> Result<String> {
    let Some(path) = data else { return Ok(include_str!("../../../configs/mri.toml").into()) };
    let data = toml::Value::from(path.to_string_lossy().as_ref());
    let config = Config::parse(&format!("problem.data = {data}"), Path::new("init"), &[])?;
    let Scan { coils, frames, shape, noise, .. } = Scan::open(&config, &Settings::read(&config)?, None)?;
    let noise = if noise.is_some() {
        "whiten = true  # with the file's noise scan"
    } else {
        "# noise = \"noise.npy\"  # (coil, sample), to whiten with"
    };
    let select = if frames > 1 && shape.len() == 3 {
        "select = { repetition = 0 }  # volumes are solved one at a time\n"
    } else {
        ""
    };
    Ok(format!(
        r#"[problem]
kind = "mri"
data = {data}  # coils: {coils}, frames: {frames}, image: {shape:?}
{select}coil_maps = "espirit"
{noise}
# virtual_coils = {}  # faster, with fewer coils
# undersample = {{ pattern = "poisson-disc", acceleration = 4 }}  # the full data become the reference

# With no solver or regulariser named, Resolvent adds mild wavelets, weighted from the noise.
# [[regulariser]]
# kind = "wavelet"
# relative_weight = 2e-3
# shifts = 4

# [output]
# export = ["image.nii.gz", "image.cfl"]
"#,
        coils.div_ceil(2)
    ))
}
