//! Projection data, presented a view at a time however they are stored.

use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use super::scanner::{is_stored_by_view, stored_segments};
use super::{Camera, Header, Modality, Scanner, samples};
use crate::Result;
use crate::error::InFile;
use crate::formats::{Array, Source, checked_len};

#[derive(Clone, Debug, PartialEq)]
pub enum Geometry {
    Pet(Scanner),
    Spect(Camera),
}

impl Geometry {
    pub fn read(header: &Header) -> Result<Self> {
        header.ensure_supported()?;
        let modality = header.choice("imaging modality", &["PT", "PET", "NM", "nucmed", "SPECT"])?;
        let kind = header.choice("type of data", &["PET", "Tomographic"])?;
        let is_pet = kind.map_or(matches!(modality, None | Some("PT" | "PET")), |kind| kind == "PET");
        let geometry = if is_pet { Self::Pet(Scanner::read(header)?) } else { Self::Spect(Camera::read(header)?) };
        checked_len(&geometry.shape()).reading(&header.path)?;
        Ok(geometry)
    }

    pub fn modality(&self) -> Modality {
        match self {
            Self::Pet(_) => Modality::Pet,
            Self::Spect(_) => Modality::Spect,
        }
    }

    /// (view, plane, bin), or (view, time bin, plane, bin). Planes run through the segments in turn.
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Pet(scanner) => {
                let timing = scanner.time_of_flight.map(|timing| timing.bins);
                [Some(scanner.views), timing, Some(scanner.planes()), Some(scanner.bins)]
                    .into_iter()
                    .flatten()
                    .collect()
            }
            Self::Spect(camera) => vec![camera.views(), camera.rows, camera.bins],
        }
    }

    pub fn header_text(&self, data_name: &str) -> String {
        let keys = match self {
            Self::Pet(scanner) => scanner.keys(),
            Self::Spect(camera) => camera.keys(),
        };
        samples::header_text(self.modality(), data_name, &keys)
    }
}

/// PET sinograms, stored by time bin and then by segment.
struct Sinograms {
    /// The file as rows of bins.
    rows: Array,
    /// For each plane, its row in the first view and time bin, and the rows from one view to the next.
    planes: Vec<(usize, usize)>,
    rows_per_time_bin: usize,
}

impl Source for Sinograms {
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>> {
        let times = if region.len() == 4 { region[1].clone() } else { 0..1 };
        let (planes, bins) = (&self.planes[region[region.len() - 2].clone()], &region[region.len() - 1]);
        let mut values = Vec::new();
        for view in region[0].clone() {
            for time in times.clone() {
                let rows: Vec<_> = planes
                    .iter()
                    .map(|(first, stride)| time * self.rows_per_time_bin + first + view * stride)
                    .collect();
                for run in rows.chunk_by(|row, next| row + 1 == *next) {
                    values.extend(self.rows.read_raw::<f64>(&[run[0]..run[0] + run.len(), bins.clone()])?);
                }
            }
        }
        Ok(values)
    }
}

/// The header's samples, in [`Geometry::shape`].
pub fn open_projections(header: &Header, geometry: &Geometry) -> Result<Array> {
    let shape = geometry.shape();
    let Geometry::Pet(scanner) = geometry else { return samples::open(header, &shape) };
    let rows = samples::open(header, &[checked_len(&shape)? / scanner.bins, scanner.bins])?;
    let (stored, by_view) = (stored_segments(header)?, is_stored_by_view(header)?);
    let mut planes = Vec::new();
    for segment in &scanner.segments {
        let earlier: usize = stored.iter().take_while(|other| *other != segment).map(|other| other.planes).sum();
        let (plane_stride, view_stride) = if by_view { (1, segment.planes) } else { (scanner.views, 1) };
        planes.extend((0..segment.planes).map(|plane| (earlier * scanner.views + plane * plane_stride, view_stride)));
    }
    let (name, files) = (rows.name.clone(), rows.files.clone());
    let mut array =
        Array::new(&shape, 1, Sinograms { rows, planes, rows_per_time_bin: scanner.views * scanner.planes() })?;
    (array.name, array.files) = (name, files);
    Ok(array)
}

/// Writes a header, and beside it as `.s` an array in [`Geometry::shape`].
pub fn write_projections(path: &Path, geometry: &Geometry, array: &Array) -> Result<()> {
    let (data, shape) = (path.with_extension("s"), geometry.shape());
    let segments = match geometry {
        Geometry::Pet(scanner) => scanner.segments.iter().map(|segment| segment.planes).collect(),
        Geometry::Spect(camera) => vec![camera.rows],
    };
    let mut file = BufWriter::new(std::fs::File::create(&data).writing(&data)?);
    for time in 0..if shape.len() == 4 { shape[1] } else { 1 } {
        let mut region = array.whole();
        region[1] = time..time + 1;
        let mut first = 0;
        for planes in &segments {
            region[shape.len() - 2] = first..first + planes;
            first += planes;
            array
                .read::<f32>(&region)?
                .iter()
                .try_for_each(|value| file.write_all(&value.to_le_bytes()))
                .writing(&data)?;
        }
    }
    file.flush().writing(&data)?;
    std::fs::write(path, geometry.header_text(&samples::file_name(&data))).writing(path)
}
