//! The geometry of a SPECT camera's projections.

use super::Header;
use crate::Result;

#[derive(Clone, Debug, PartialEq)]
pub struct Camera {
    pub rows: usize,
    pub bins: usize,
    pub row_mm: f64,
    pub bin_mm: f64,
    pub start_deg: f64,
    pub extent_deg: f64,
    pub clockwise: bool,
    /// From the axis to the collimator's face, for each view.
    pub radii_mm: Vec<f64>,
}

impl Camera {
    pub fn read(header: &Header) -> Result<Self> {
        header.choice("process status", &["acquired"])?;
        header.choice("matrix axis label [1]", &["bin coordinate"])?;
        header.choice("matrix axis label [2]", &["axial coordinate"])?;
        header.choice("acquisition mode", &["stepped"])?;
        let views = header.size("number of projections")?;
        for key in ["total number of images", "number of images/energy window"] {
            let is_one_set = header.number(key)?.is_none_or(|images| images == views as f64);
            header.ensure(
                is_one_set,
                key,
                "is not the number of projections; give each head or window its own file",
            )?;
        }
        let radii_mm = match header.choice("orbit", &["circular", "non-circular"])? {
            Some("non-circular") => header.needed("radii", Header::list::<f64>)?,
            _ => vec![header.positive("radius")?; views],
        };
        let are_radii = radii_mm.len() == views && radii_mm.iter().all(|&radius| radius > 0.0 && radius <= 1e6);
        header.ensure(are_radii, "radii", format!("must be {views} positive lengths, one for each projection"))?;
        Ok(Self {
            rows: header.size("matrix size [2]")?,
            bins: header.size("matrix size [1]")?,
            row_mm: header.positive("scaling factor (mm/pixel) [2]")?,
            bin_mm: header.positive("scaling factor (mm/pixel) [1]")?,
            start_deg: header.number("start angle")?.unwrap_or(0.0),
            extent_deg: header.positive("extent of rotation")?,
            clockwise: header.choice("direction of rotation", &["CW", "CCW"])? != Some("CCW"),
            radii_mm,
        })
    }

    pub fn views(&self) -> usize {
        self.radii_mm.len()
    }

    /// The lines of a header that describe it.
    pub fn keys(&self) -> String {
        let Self { rows, bins, row_mm, bin_mm, start_deg, extent_deg, radii_mm, .. } = self;
        let orbit = match radii_mm.iter().all(|&radius| radius == radii_mm[0]) {
            true => format!("circular\nradius := {}", radii_mm[0]),
            false => format!(
                "non-circular\nradii := {{{}}}",
                radii_mm.iter().map(f64::to_string).collect::<Vec<_>>().join(",")
            ),
        };
        format!(
            "!matrix size [1] := {bins}\n!scaling factor (mm/pixel) [1] := {bin_mm}\n\
             !matrix size [2] := {rows}\n!scaling factor (mm/pixel) [2] := {row_mm}\n\
             !number of projections := {}\n!extent of rotation := {extent_deg}\nprocess status := acquired\n\
             !direction of rotation := {}\nstart angle := {start_deg}\norbit := {orbit}\n",
            self.views(),
            if self.clockwise { "CW" } else { "CCW" }
        )
    }
}
