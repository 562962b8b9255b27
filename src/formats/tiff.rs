//! TIFF pictures, as one page, as many pages, or as a series of files.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tiff::decoder::{ChunkType, Decoder, Limits};
use tiff::encoder::{Rational, TiffEncoder, TiffKind, colortype::Gray32Float};
use tiff::tags::{ByteOrder, ResolutionUnit, Tag};
use tiff::{ColorType, TiffResult};

use super::array::MAX_COMPRESSION;
use super::raw::{self, Sample};
use super::{Array, Image, Source, grey, require_stored};
use crate::error::InFile;
use crate::{Result, refuse, require};

const MAX_PIXELS: usize = 1 << 30;
/// Offsets in a classic TIFF have 32 bits, so larger files are BigTIFF.
const CLASSIC_BYTES: usize = 4_000_000_000;

type Reader = Decoder<BufReader<File>>;

/// How the current page is stored.
struct Page {
    shape: [usize; 2],
    channels: usize,
    /// In NumPy's notation, without the byte order.
    dtype: String,
    white: Option<f64>,
    /// Where the samples start, if they lie in the file as one plain grey array.
    plain: Option<u64>,
}

fn reader(path: &Path) -> Result<Reader> {
    // The library allocates whatever a tag claims, up to these.
    let most = path.metadata().reading(path)?.len().saturating_mul(MAX_COMPRESSION).min(4 * MAX_PIXELS as u64) as usize;
    let mut limits = Limits::default();
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (most, most);
    Ok(Decoder::new(BufReader::new(File::open(path).reading(path)?)).reading(path)?.with_limits(limits))
}

impl Page {
    fn of(reader: &mut Reader, path: &Path) -> Result<Self> {
        let (columns, rows) = reader.dimensions().reading(path)?;
        let (shape, name) = ([rows as usize, columns as usize], path.display());
        require!(shape[0] * shape[1] <= MAX_PIXELS, "{name} claims the shape {shape:?}, past the limit of 2^30 pixels");
        let (bits, channels) = match reader.colortype().reading(path)? {
            ColorType::Gray(bits) => (bits, 1),
            ColorType::GrayA(bits) | ColorType::Multiband { bit_depth: bits, num_samples: 2 } => (bits, 2),
            ColorType::RGB(bits) => (bits, 3),
            ColorType::RGBA(bits) => (bits, 4),
            other => refuse!("{name} holds {other:?} pixels; save it as grey or RGB"),
        };
        let mut tag = |tag| reader.find_tag_unsigned_vec::<u64>(tag).ok().flatten().unwrap_or_default();
        let (letter, white) = match (tag(Tag::SampleFormat).first(), bits) {
            (None | Some(1), 8 | 16 | 32 | 64) => ('u', Some(2f64.powi(bits.into()) - 1.0)),
            (Some(2), 8 | 16 | 32 | 64) => ('i', Some(2f64.powi(i32::from(bits) - 1) - 1.0)),
            (Some(3), 32 | 64) => ('f', None),
            _ => refuse!("{name} has {bits}-bit samples of a kind that cannot be read; save it as 8, 16 or 32 bits"),
        };
        require!(channels == 1 || tag(Tag::PlanarConfiguration) != [2], "{name} stores its colours in separate planes");
        let (offsets, counts) = (tag(Tag::StripOffsets), tag(Tag::StripByteCounts));
        let joined =
            offsets.array_windows().zip(&counts).all(|(&[start, next], &count)| next.checked_sub(start) == Some(count));
        let is_plain = joined
            && channels == 1
            && matches!(tag(Tag::Compression)[..], [] | [1])
            && matches!(tag(Tag::Predictor)[..], [] | [1])
            && tag(Tag::PhotometricInterpretation) == [1];
        let plain = offsets.first().copied().filter(|_| is_plain && reader.get_chunk_type() == ChunkType::Strip);
        let (len, pixel_bits) = (path.metadata().reading(path)?.len(), channels * usize::from(bits));
        let (chunk_columns, chunk_rows) = reader.chunk_dimensions();
        // A strip may claim more rows than the page has, but a tile is stored whole.
        let most_rows = if reader.get_chunk_type() == ChunkType::Strip { rows } else { u32::MAX };
        for claimed in [shape, [chunk_rows.min(most_rows) as usize, chunk_columns as usize]] {
            require_stored(&claimed, pixel_bits, len).reading(path)?;
        }
        let end = plain.map_or(0, |offset| offset.saturating_add((shape[0] * shape[1] * pixel_bits / 8) as u64));
        require!(end <= len, "{name} is cut short: the shape {shape:?} needs {end} bytes, and it has {len}");
        Ok(Self { shape, channels, dtype: format!("{letter}{}", bits / 8), white, plain })
    }

    fn sample(&self, order: ByteOrder) -> Result<Sample> {
        format!("{}{}", if order == ByteOrder::BigEndian { '>' } else { '<' }, self.dtype).parse()
    }

    /// Appends a box of the page to `out`, reading only the rows, strips or tiles that it touches.
    fn read(&self, reader: &mut Reader, path: &Path, region: [&Range<usize>; 2], out: &mut Vec<f64>) -> Result<()> {
        let [rows, columns] = region;
        if let Some(offset) = self.plain {
            let sample = self.sample(reader.byte_order())?;
            let row_bytes = self.shape[1] * sample.size;
            let (file, start) = (reader.inner().get_ref(), offset + (rows.start * row_bytes) as u64);
            let mut bytes = vec![0; rows.len() * row_bytes];
            file.read_exact_at(&mut bytes, start).reading(path)?;
            for row in bytes.chunks(row_bytes) {
                sample.decode(&row[columns.start * sample.size..columns.end * sample.size], out);
            }
            return Ok(());
        }
        let (sample, start) = (self.sample(ByteOrder::native())?, out.len());
        out.resize(start + rows.len() * columns.len(), 0.0);
        let (width, height) = reader.chunk_dimensions();
        let (width, height) = (width as usize, height as usize);
        for down in rows.start / height..rows.end.div_ceil(height) {
            for across in columns.start / width..columns.end.div_ceil(width) {
                let index = (down * self.shape[1].div_ceil(width) + across) as u32;
                let mut samples = Vec::new();
                sample.decode(reader.read_chunk(index).reading(path)?.as_buffer(0).as_bytes(), &mut samples);
                let held_width = reader.chunk_data_dimensions(index).0 as usize;
                for (i, pixel) in samples.chunks(self.channels).enumerate() {
                    let (row, column) = (down * height + i / held_width, across * width + i % held_width);
                    if rows.contains(&row) && columns.contains(&column) {
                        out[start + (row - rows.start) * columns.len() + column - columns.start] = grey(pixel);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Pages of one shape, each a file's number and its place in that file. One file is open at a
/// time, since a scan has more files than a process may hold.
struct Pages {
    files: Vec<PathBuf>,
    pages: Vec<(usize, usize)>,
    open: RefCell<(usize, Reader)>,
}

impl Source for Pages {
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>> {
        let (pages, frame) = region.split_at(region.len() - 2);
        let (mut values, mut open) = (Vec::new(), self.open.borrow_mut());
        for &(file, index) in &self.pages[pages.first().cloned().unwrap_or(0..1)] {
            let path = &self.files[file];
            if open.0 != file {
                *open = (file, reader(path)?);
            }
            open.1.seek_to_image(index).reading(path)?;
            Page::of(&mut open.1, path)?.read(&mut open.1, path, [&frame[0], &frame[1]], &mut values)?;
        }
        Ok(values)
    }
}

/// The stored values, as (row, column) or (page, row, column). Colour becomes luma (ITU-R BT.601).
pub fn open(path: &Path) -> Result<Array> {
    let mut reader = reader(path)?;
    let page = Page::of(&mut reader, path)?;
    // ImageJ saves a stack of over 4 GB as one page, and counts the planes behind it in the description.
    let description = reader.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();
    let planes = description.lines().find_map(|line| line.strip_prefix("images=")?.parse::<usize>().ok());
    match (planes, page.plain) {
        (Some(planes @ 2..), Some(offset)) if description.starts_with("ImageJ") && !reader.more_images() => {
            let shape = [planes, page.shape[0], page.shape[1]];
            let mut array = raw::open_at(path, offset, &shape, page.sample(reader.byte_order())?)?;
            array.white = page.white;
            Ok(array)
        }
        _ => open_series(&[path.to_owned()]),
    }
}

/// The pages of several files, one after another. Thumbnails are passed over.
pub fn open_series(files: &[PathBuf]) -> Result<Array> {
    let Some(path) = files.first() else { refuse!("there are no TIFF files to read") };
    let mut open = reader(path)?;
    let (first, mut pages) = (Page::of(&mut open, path)?, Vec::new());
    for (file, path) in files.iter().enumerate() {
        let mut reader = reader(path)?;
        for index in 0.. {
            let flags = reader.find_tag_unsigned::<u32>(Tag::NewSubfileType).ok().flatten();
            if index == 0 || flags.is_none_or(|flags| flags & 1 == 0) {
                let shape = Page::of(&mut reader, path)?.shape;
                require!(
                    shape == first.shape,
                    "{} has a page of shape {shape:?}, but {} starts with {:?}",
                    path.display(),
                    files[0].display(),
                    first.shape
                );
                pages.push((file, index));
            }
            if !reader.more_images() {
                break;
            }
            reader.next_image().reading(path)?;
        }
    }
    let shape: Vec<_> = Some(pages.len()).filter(|&count| count > 1).into_iter().chain(first.shape).collect();
    let mut array = Array::new(&shape, 1, Pages { files: files.to_vec(), pages, open: RefCell::new((0, open)) })?;
    array.white = first.white;
    Ok(array)
}

/// Writes 32-bit floats, one page for each plane. A complex array gives its modulus.
pub fn write(path: &Path, image: &Image) -> Result<()> {
    let mut file = BufWriter::new(File::create(path).writing(path)?);
    if 4 * image.array.shape().iter().product::<usize>() < CLASSIC_BYTES {
        write_pages(TiffEncoder::new(&mut file).writing(path)?, path, image)?;
    } else {
        write_pages(TiffEncoder::new_big(&mut file).writing(path)?, path, image)?;
    }
    file.flush().writing(path)
}

fn write_pages<K: TiffKind>(mut file: TiffEncoder<&mut BufWriter<File>, K>, path: &Path, image: &Image) -> Result<()> {
    let (array, shape) = (&image.array, image.array.shape());
    let from_end = |back: usize| shape.len().checked_sub(back);
    let [rows, columns] = [2, 1].map(|back| from_end(back).map_or(1, |axis| shape[axis]));
    let [down, across] = [2, 1].map(|back| from_end(back).map_or(1.0, |axis| image.spacing[axis].abs()));
    let mut write_page = |values: &[f32]| -> TiffResult<()> {
        let mut page = file.new_image::<Gray32Float>(columns as u32, rows as u32)?;
        page.resolution_unit(ResolutionUnit::None);
        page.x_resolution(pixels_per_unit(across));
        page.y_resolution(pixels_per_unit(down));
        page.write_data(values)
    };
    for plane in 0..if shape.len() > 2 { shape[0] } else { 1 } {
        let mut values: Vec<f32> = if shape.len() > 2 { array.read_plane(plane) } else { array.read_all() }?;
        if array.components() == 2 {
            values = values.chunks(2).map(|parts| parts[0].hypot(parts[1])).collect();
        }
        values.chunks(rows * columns).try_for_each(&mut write_page).writing(path)?;
    }
    Ok(())
}

fn pixels_per_unit(spacing: f64) -> Rational {
    let scale = 1e9 / spacing.max(1.0);
    Rational { n: (scale.round() as u32).max(1), d: ((scale * spacing).round() as u32).max(1) }
}
