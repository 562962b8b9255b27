//! Containers in a form that survives mutation. A changed byte of a real ZIP or HDF5 file would only
//! test the library's checksums; here it changes the names, shapes and values that our parsers see.

use std::io::Write;
use std::path::Path;

use resolvent::formats::history::History;
use resolvent::formats::table::read_text;
use resolvent::formats::{dxchange, h5, nexus, sparse};
use resolvent::{Error, Result};

use super::samples::WIDTH;
use super::values;

/// Comes before each member of an archive, which is then its name, a line end and its bytes.
pub const MEMBER: u8 = 0xfe;

pub fn npz(path: &Path) -> Result<Vec<f64>> {
    let zipped = path.with_extension("npz");
    let mut archive = zip::ZipWriter::new(std::fs::File::create(&zipped)?);
    let (bytes, stored) = (std::fs::read(path)?, zip::CompressionMethod::Stored);
    let starts: Vec<_> =
        (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&[MEMBER; 4])).chain([bytes.len()]).collect();
    for member in starts.windows(2).filter_map(|span| bytes.get(span[0] + 4..span[1])) {
        let mut parts = member.splitn(2, |&byte| byte == b'\n');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        archive
            .start_file(name, zip::write::SimpleFileOptions::default().compression_method(stored))
            .map_err(Error::input)?;
        archive.write_all(parts.next().unwrap_or_default())?;
    }
    archive.finish().map_err(Error::input)?;
    Ok(sparse::read_npz(&zipped)?.values)
}

/// Makes a file from lines of `PATH SIZES... = VALUES...`, whose values repeat, and `PATH NAME : TEXT`
/// for attributes. Then gives it to each reader of an HDF5 layout.
pub fn hdf5(path: &Path) -> Result<Vec<f64>> {
    let made = path.with_extension("h5");
    let file = hdf5::File::create(&made)?;
    for line in read_text(path)?.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [owner, name, ":", text] => {
                let owner = file
                    .dataset(owner)
                    .and_then(|dataset| dataset.as_location())
                    .or_else(|_| file.group(owner)?.as_location());
                h5::set_text(&owner?, name, text)?;
            }
            [name, ref rest @ ..] => {
                let shape: Vec<usize> = rest.iter().map_while(|size| size.parse().ok()).take(4).collect();
                let numbers = rest.iter().skip(shape.len()).filter_map(|value| value.parse::<f64>().ok());
                let len = shape.iter().fold(1, |len: usize, &size| len.saturating_mul(size.max(1)));
                resolvent::require!(len <= 1 << 20, "too large to make");
                let numbers = numbers.cycle().chain(std::iter::repeat(0.0)).take(shape.iter().product());
                h5::write(&file, name, &shape, &numbers.collect::<Vec<_>>())?;
            }
            [] => {}
        }
    }
    drop(file);
    let file = h5::open(&made)?;
    std::hint::black_box(History::read(&file).ok());
    let Some(scan) = dxchange::read(&file)?.map_or_else(|| nexus::read(&file), |scan| Ok(Some(scan)))? else {
        return Ok(sparse::read_hdf5(&made, None)?.ok_or_else(|| Error::input("no layout"))?.values);
    };
    scan.flats.iter().chain(&scan.darks).try_for_each(|frames| values(frames).map(drop))?;
    Ok([values(&scan.data)?, scan.angles_deg.transpose()?.unwrap_or_default()].concat())
}

pub fn exchange(path: &Path, rows: usize) {
    let lines = format!(
        "/exchange/data {rows} 2 {WIDTH} = 1 2 3\n/exchange/data axes : theta:y:x\n/exchange/data_white 2 2 {WIDTH} = 9\n\
         /exchange/data_dark 1 2 {WIDTH} = 0\n/exchange/theta {rows} = 0 1 2\n/exchange/theta units : rad\n\
         /history/passes 3 = 0 1 2\n/history columns : passes\n"
    );
    std::fs::write(path, lines).unwrap();
}

pub fn nexus(path: &Path, rows: usize) {
    let (detector, frames) = ("/e/instrument/d", rows + 3);
    let lines = format!(
        "{detector}/data {frames} 2 {WIDTH} = 1 2 3\n{detector}/image_key {frames} = 0 0 1 2\n\
         {detector}/x_pixel_size 1 = 2\n{detector}/x_pixel_size units : um\n/e/sample/rotation_angle {frames} = 0 60 120\n"
    );
    std::fs::write(path, lines).unwrap();
}

pub fn compressed_rows(path: &Path, rows: usize) {
    let starts: String = (0..=rows).map(|row| format!(" {}", 2 * row)).collect();
    let lines = format!(
        "/m/indptr {} ={starts}\n/m/indices {1} = 0 3\n/m/data {1} = 1 2\n/m/shape 2 = {rows} {WIDTH}\n/m format : csr\n",
        rows + 1,
        2 * rows
    );
    std::fs::write(path, lines).unwrap();
}
