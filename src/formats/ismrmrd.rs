//! ISMRMRD raw data: an XML header and a table of readouts, in HDF5.

use std::path::{Path, PathBuf};

use hdf5::types::VarLenArray;
use hdf5::{Dataset, H5Type};
use num_complex::Complex32;

use super::h5;
use crate::error::InFile;
use crate::{Error, Result, require};

/// Bits of [`Head::flags`]. The standard numbers them from 1.
pub const NOISE: u64 = 1 << 18;
pub const CALIBRATION: u64 = 1 << 19;
pub const CALIBRATION_AND_IMAGING: u64 = 1 << 20;
pub const REVERSED: u64 = 1 << 21;
/// Navigators (23), phase correction (24), and feedback, dummy, correction and stabilising scans (26 to 31).
pub const AUXILIARY: u64 = 0b11 << 22 | 0b11_1111 << 25;

const MAX_READOUTS: usize = 1 << 28;

/// HDF5 matches fields by name, so these structs list only those that are used.
#[derive(Clone, Copy, H5Type)]
#[repr(C)]
pub struct Counters {
    pub kspace_encode_step_1: u16,
    pub kspace_encode_step_2: u16,
    pub slice: u16,
    pub contrast: u16,
    pub phase: u16,
    pub repetition: u16,
    pub set: u16,
}

#[derive(Clone, Copy, H5Type)]
#[repr(C)]
pub struct Head {
    pub flags: u64,
    pub number_of_samples: u16,
    pub active_channels: u16,
    pub discard_pre: u16,
    pub discard_post: u16,
    pub center_sample: u16,
    pub encoding_space_ref: u16,
    pub trajectory_dimensions: u16,
    pub idx: Counters,
}

#[derive(H5Type)]
#[repr(C)]
struct HeadOnly {
    head: Head,
}

#[derive(H5Type)]
#[repr(C)]
struct Body {
    traj: VarLenArray<f32>,
    data: VarLenArray<f32>,
}

/// A matrix and its field of view in mm, as (z, y, x).
#[derive(Clone, Copy)]
pub struct Space {
    pub matrix: [usize; 3],
    pub field_of_view: [f64; 3],
}

/// The first encoding of a header.
#[derive(Clone)]
pub struct Header {
    pub encoded: Space,
    pub recon: Space,
    /// The steps along z and y that cross the centre of k-space.
    pub centre: [usize; 2],
    pub trajectory: String,
    /// Calibration lines are a scan of their own, with another contrast.
    pub separate_calibration: bool,
}

/// The text inside the first element on a path of names, which may carry a namespace's prefix.
fn element<'a>(xml: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(xml, |xml, name| {
        let mut tags = xml.match_indices('<').filter_map(|(start, _)| {
            let end = start + 1 + xml[start + 1..].find(['<', '>'])?;
            let tag = xml[start + 1..end].trim_start_matches('/').split_whitespace().next()?;
            (xml[end..].starts_with('>') && tag.rsplit(':').next() == Some(name)).then_some((start, end + 1))
        });
        xml.get(tags.next()?.1..tags.next()?.0).map(str::trim)
    })
}

impl Header {
    pub fn parse(xml: &str) -> Result<Self> {
        let mut pieces = xml.split("<!--");
        let first = pieces.next().unwrap_or_default().to_owned();
        let xml = pieces.fold(first, |text, piece| text + piece.split_once("-->").map_or("", |(_, rest)| rest));
        let text = |path: &[&str]| element(element(&xml, &["encoding"])?, path);
        let number = |path: [&str; 3], valid: std::ops::Range<f64>| {
            let value = text(&path).and_then(|text| text.parse().ok()).filter(|value| valid.contains(value));
            value.ok_or_else(|| Error::input(format!("the ISMRMRD header has no valid encoding/{}", path.join("/"))))
        };
        let space = |name: &str| {
            let mut space = Space { matrix: [1; 3], field_of_view: [1.0; 3] };
            for (index, axis) in ["z", "y", "x"].into_iter().enumerate() {
                space.matrix[index] = number([name, "matrixSize", axis], 1.0..65536.0)? as usize;
                let length = number([name, "fieldOfView_mm", axis], 0.0..1e9)?;
                space.field_of_view[index] = if length > 0.0 { length } else { space.matrix[index] as f64 };
            }
            Ok::<_, Error>(space)
        };
        let (encoded, recon) = (space("encodedSpace")?, space("reconSpace")?);
        let centre = [(0, "kspace_encoding_step_2"), (1, "kspace_encoding_step_1")].map(|(axis, name)| {
            number(["encodingLimits", name, "center"], 0.0..65536.0)
                .map_or(encoded.matrix[axis] / 2, |step| step as usize)
        });
        let trajectory = text(&["trajectory"]).unwrap_or("cartesian").to_owned();
        let separate_calibration =
            matches!(text(&["parallelImaging", "calibrationMode"]), Some("separate" | "external"));
        Ok(Self { encoded, recon, centre, trajectory, separate_calibration })
    }
}

/// One readout, without its discarded samples, and turned round if it was reversed.
pub struct Readout {
    /// How many samples were discarded before the first.
    pub skipped: usize,
    pub coils: Vec<Vec<Complex32>>,
    /// `trajectory_dimensions` numbers for each sample.
    pub trajectory: Vec<f32>,
}

pub struct File {
    pub path: PathBuf,
    pub header: Header,
    pub heads: Vec<Head>,
    table: Dataset,
}

impl File {
    /// The group `inner`, or else the first that holds raw data. `None` if it is not such a group.
    pub fn open(path: &Path, inner: Option<&str>) -> Result<Option<Self>> {
        let file = h5::open(path)?;
        let names = inner.map_or_else(|| file.member_names().unwrap_or_default(), |name| vec![name.to_owned()]);
        let parts = |name: &String| {
            Some((file.dataset(&format!("{name}/xml")).ok()?, file.dataset(&format!("{name}/data")).ok()?))
        };
        let Some((xml, table)) = names.iter().find_map(parts) else { return Ok(None) };
        let header = Header::parse(&header_text(&xml)).reading(path)?;
        require!(
            table.ndim() == 1 && table.size() <= MAX_READOUTS,
            "{} has readouts of shape {:?}",
            path.display(),
            table.shape()
        );
        h5::require_written(&table).reading(path)?;
        // A field that the file lacks would be read as garbage.
        let layout = format!("{:?}", table.dtype().and_then(|dtype| dtype.to_descriptor()).reading(path)?);
        let is_table =
            ["head", "flags", "idx", "traj", "data"].iter().all(|name| layout.contains(&format!("\"{name}\"")));
        require!(is_table, "{} has an ISMRMRD header, but its data are not a table of readouts", path.display());
        let heads = table.read_raw::<HeadOnly>().reading(path)?.into_iter().map(|row| row.head).collect();
        Ok(Some(Self { path: path.to_owned(), header, heads, table }))
    }

    pub fn readout(&self, index: usize) -> Result<Readout> {
        let (head, name) = (&self.heads[index], self.path.display());
        let body =
            h5::read_box::<Body>(&self.table, std::slice::from_ref(&(index..index + 1))).reading(&self.path)?.remove(0);
        let [samples, coils, axes, before, after] = [
            head.number_of_samples,
            head.active_channels,
            head.trajectory_dimensions,
            head.discard_pre,
            head.discard_post,
        ]
        .map(usize::from);
        require!(
            body.data.len() == 2 * samples * coils && body.traj.len() == samples * axes && before + after < samples,
            "readout {index} of {name} does not hold the {samples} samples of {coils} coils that its header gives"
        );
        require!(
            body.data.iter().chain(&*body.traj).all(|value| value.is_finite()),
            "readout {index} of {name} holds NaN or infinity"
        );
        let (mut kept, is_reversed): (Vec<_>, _) = ((before..samples - after).collect(), head.flags & REVERSED != 0);
        if is_reversed {
            kept.reverse();
        }
        let coil = |values: &[f32]| kept.iter().map(|&i| Complex32::new(values[2 * i], values[2 * i + 1])).collect();
        Ok(Readout {
            skipped: if is_reversed { after } else { before },
            coils: body.data.chunks(2 * samples).map(coil).collect(),
            trajectory: kept.iter().flat_map(|&i| &body.traj[i * axes..][..axes]).copied().collect(),
        })
    }
}

/// The XML in a dataset, which is a string of variable length or, as NumPy writes one, of fixed length.
pub fn header_text(dataset: &Dataset) -> String {
    if dataset.size() != 1 {
        return String::new();
    }
    let fixed = dataset
        .read_raw::<hdf5::types::FixedAscii<65536>>()
        .ok()
        .and_then(|texts| Some(crate::text::decode(texts.first()?.as_bytes())));
    fixed.or_else(|| h5::texts(dataset)?.pop()).unwrap_or_default()
}
