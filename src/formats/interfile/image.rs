//! Images, as (z, y, x).

use std::path::Path;

use super::{Header, Modality, samples};
use crate::error::InFile;
use crate::formats::{Array, Image, raw};
use crate::{Result, require};

/// Each axis's number in a header and its label, slowest first.
const AXES: [(usize, &str); 3] = [(3, "z"), (2, "y"), (1, "x")];

pub fn open(path: &Path) -> Result<Array> {
    let header = Header::read(path)?;
    header.ensure_supported()?;
    header.choice("PET data type", &["Image"])?;
    header.choice("number of dimensions", &["3"])?;
    let (mut shape, mut spacing) = (Vec::new(), Vec::new());
    for (axis, label) in AXES {
        header.choice(&format!("matrix axis label [{axis}]"), &[label])?;
        shape.push(header.size(&format!("matrix size [{axis}]"))?);
        spacing.push(header.positive(&format!("scaling factor (mm/pixel) [{axis}]"))?);
    }
    let mut array = samples::open(&header, &shape)?;
    array.spacing = Some(spacing);
    Ok(array)
}

/// The z, y and x of an image's first voxel, where its header gives them.
pub fn first_voxel_mm(path: &Path) -> Result<Vec<Option<f64>>> {
    let header = Header::read(path)?;
    AXES.iter().map(|(axis, _)| header.number(&format!("first pixel offset (mm) [{axis}]"))).collect()
}

pub fn write(path: &Path, image: &Image) -> Result<()> {
    write_as(Modality::Pet, path, image)
}

/// Writes the header, and the samples beside it as `.v`.
pub fn write_as(modality: Modality, path: &Path, image: &Image) -> Result<()> {
    let shape = image.array.shape();
    require!(
        matches!(shape.len(), 2 | 3) && image.array.components() == 1,
        "{} can hold only a real image or volume",
        path.display()
    );
    let mut body = if modality == Modality::Pet { "!PET data type := Image\n" } else { "" }.to_owned();
    body += "process status := Reconstructed\nnumber of dimensions := 3\n";
    for (axis, label) in AXES.into_iter().rev() {
        let (size, step, first) = match shape.len().checked_sub(axis) {
            Some(index) => (shape[index], image.spacing[index], image.origin[index]),
            None => (1, image.spacing[1], 0.0),
        };
        // Interfile's coordinates always grow with the index.
        let (step, first) = (step.abs(), first * step.signum());
        body += &format!(
            "matrix axis label [{axis}] := {label}\n!matrix size [{axis}] := {size}\n\
             scaling factor (mm/pixel) [{axis}] := {step}\nfirst pixel offset (mm) [{axis}] := {first}\n"
        );
    }
    let data = path.with_extension("v");
    raw::write(&data, image)?;
    std::fs::write(path, samples::header_text(modality, &samples::file_name(&data), &body)).writing(path)
}
