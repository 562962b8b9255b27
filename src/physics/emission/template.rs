//! The config that `resolvent init pet DATA` and `resolvent init spect DATA` print.

use std::path::Path;

use super::Scan;
use crate::config::Config;
use crate::{Result, refuse};

/// `table` is the key of the modality's geometry, and `model` is the commented keys of the modality's own model.
pub fn write(kind: &str, table: &str, path: &Path, model: &str) -> Result<String> {
    let data = toml::Value::from(path.to_string_lossy().as_ref());
    let config = Config::parse(&format!("problem = {{ kind = \"{kind}\", data = {data} }}"), Path::new("init"), &[])?;
    let scan = Scan::open(&config, table, || refuse!("the data have no geometry"))?;
    Ok(format!(
        r#"[problem]
kind = "{kind}"
data = {data}  # counts of shape {:?}, by view
# The mean count is m (A x + additive) + background.
{model}
# The grid is that of solution.initial or of the attenuation map, or else the scanner's own.
# [solution]
# spacing = 4.0  # mm

# With no solver or regulariser named, Resolvent adds a mild relative difference prior.
# [[regulariser]]
# kind = "relative-difference"
# weight = 1.0

# [solver]
# method = "osem"

[output]
export = ["image.hv"]  # or .nii.gz
"#,
        scan.geometry.shape()
    ))
}
