//! HDF5 datasets and attributes.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::path::{Path, PathBuf};

use hdf5::types::{FixedAscii, FixedUnicode, FloatSize, TypeDescriptor, VarLenAscii, VarLenUnicode};
use hdf5::{Container, Dataset, File, Group, H5Type, Hyperslab, Location, SliceOrIndex};
use ndarray::{ArrayViewD, IxDyn};
use num_complex::Complex;

use super::{Array, Source, require_stored};
use crate::error::InFile;
use crate::{Error, Real, Result, refuse, require};

/// How deep groups are searched. It also ends loops of links.
const DEPTH: usize = 5;
/// Fixed-length strings are read up to this many bytes.
const TEXT_BYTES: usize = 1024;
/// A dataset of up to this many entries may be mostly its fill value, as a mask often is.
const MAX_UNWRITTEN: usize = 1 << 24;

/// Whether the file has HDF5's signature, at its start or after a user block as in MAT v7.3.
pub fn is_hdf5(path: &Path) -> bool {
    use std::os::unix::fs::FileExt;
    let Ok(file) = std::fs::File::open(path) else { return false };
    let mut signature = [0; 8];
    [0, 512, 1024, 2048]
        .into_iter()
        .any(|offset| file.read_exact_at(&mut signature, offset).is_ok() && signature == *b"\x89HDF\r\n\x1a\n")
}

pub fn open(path: &Path) -> Result<File> {
    File::open(path).reading(path)
}

/// Every dataset that can be opened, by path. Links that dangle are passed over.
pub(super) fn datasets(root: &Group) -> BTreeMap<String, Dataset> {
    datasets_under(root, "", DEPTH).into_iter().collect()
}

fn datasets_under(group: &Group, path: &str, depth: usize) -> Vec<(String, Dataset)> {
    let mut found = Vec::new();
    for name in group.member_names().unwrap_or_default() {
        if let Ok(dataset) = group.dataset(&name) {
            found.push((format!("{path}/{name}"), dataset));
        } else if let (Ok(inner), 1..) = (group.group(&name), depth) {
            found.extend(datasets_under(&inner, &format!("{path}/{name}"), depth - 1));
        }
    }
    found
}

/// The dataset `inner`; with none named, a result's `/solution`, or `/data`, or the only one.
pub fn open_array(path: &Path, inner: Option<&str>) -> Result<Array> {
    let file = open(path)?;
    let usual = ["/solution", "/data"];
    let names = inner.as_ref().map_or(&usual[..], std::slice::from_ref);
    if let Some(dataset) = names.iter().find_map(|name| file.dataset(name).ok()) {
        return array(dataset);
    }
    let found = datasets_under(&file, "", 4);
    let listed = found.iter().take(12).map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
    match (inner, &found[..]) {
        (None, [(_, only)]) => array(only.clone()),
        (None, _) => refuse!("say which dataset to read, as in \"{}:/name\"; it holds {listed}", path.display()),
        (Some(name), _) => refuse!("{} has no dataset {name}; it holds {listed}", path.display()),
    }
}

/// The other common spelling of a complex number. HDF5 matches fields by name, and reading with
/// the wrong names succeeds with garbage.
#[derive(Clone, Copy, H5Type)]
#[repr(C)]
struct RealImag<F: H5Type> {
    real: F,
    imag: F,
}

enum Numbers {
    Real,
    Boolean,
    ComplexRI,
    ComplexRealImag,
}

struct Stored {
    dataset: Dataset,
    numbers: Numbers,
    /// Single precision is read as it is and widened here, because HDF5 converts it a number at a time.
    is_single: bool,
}

fn hyperslab(region: &[Range<usize>]) -> Hyperslab {
    region.iter().cloned().map(SliceOrIndex::from).collect::<Vec<_>>().into()
}

/// A box of a dataset, in row-major order.
pub fn read_box<V: H5Type>(dataset: &Dataset, region: &[Range<usize>]) -> hdf5::Result<Vec<V>> {
    if dataset.is_scalar() {
        return dataset.read_raw();
    }
    Ok(dataset.read_slice::<V, _, IxDyn>(hyperslab(region))?.into_raw_vec_and_offset().0)
}

pub fn write_box<V: H5Type>(dataset: &Dataset, region: &[Range<usize>], values: &[V]) -> Result<()> {
    let shape: Vec<_> = region.iter().map(Range::len).collect();
    Ok(dataset.write_slice(ArrayViewD::from_shape(shape, values).map_err(Error::run)?, hyperslab(region))?)
}

impl Stored {
    fn read_as<F: Real>(&self, region: &[Range<usize>]) -> hdf5::Result<Vec<f64>> {
        let dataset = &self.dataset;
        Ok(match self.numbers {
            Numbers::Real => read_box::<F>(dataset, region)?.into_iter().map(F::wide).collect(),
            Numbers::Boolean => read_box::<bool>(dataset, region)?.into_iter().map(f64::from).collect(),
            Numbers::ComplexRI => {
                read_box::<Complex<F>>(dataset, region)?.iter().flat_map(|z| [z.re.wide(), z.im.wide()]).collect()
            }
            Numbers::ComplexRealImag => {
                read_box::<RealImag<F>>(dataset, region)?.iter().flat_map(|z| [z.real.wide(), z.imag.wide()]).collect()
            }
        })
    }
}

impl Source for Stored {
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>> {
        let values = if self.is_single { self.read_as::<f32>(region) } else { self.read_as::<f64>(region) };
        values.reading(Path::new(&format!("{}:{}", self.dataset.filename(), self.dataset.name())))
    }
}

/// Refuses a large dataset with next to nothing behind it, which would read as its fill value.
pub(super) fn require_written(dataset: &Dataset) -> Result<()> {
    let shape = dataset.shape();
    let is_small = shape.iter().fold(1, |len: usize, &axis| len.saturating_mul(axis)) <= MAX_UNWRITTEN;
    if is_small || !dataset.dcpl()?.virtual_map().is_empty() {
        return Ok(());
    }
    require_stored(&shape, 8, dataset.storage_size())
}

/// A numeric dataset as an array.
pub fn array(dataset: Dataset) -> Result<Array> {
    let file = PathBuf::from(dataset.filename());
    let name = format!("{}:{}", file.display(), dataset.name());
    let descriptor = dataset.dtype().and_then(|dtype| dtype.to_descriptor()).reading(&file)?;
    let (numbers, components) = match &descriptor {
        TypeDescriptor::Integer(_) | TypeDescriptor::Unsigned(_) | TypeDescriptor::Float(_) => (Numbers::Real, 1),
        TypeDescriptor::Boolean => (Numbers::Boolean, 1),
        TypeDescriptor::Compound(compound) => {
            match compound.fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>()[..] {
                ["r", "i"] => (Numbers::ComplexRI, 2),
                ["real", "imag"] => (Numbers::ComplexRealImag, 2),
                ref fields => refuse!("{name} has the fields {fields:?}, which are not those of a complex number"),
            }
        }
        other => refuse!("{name} holds {other}, not numbers"),
    };
    let single = TypeDescriptor::Float(FloatSize::U4);
    let is_single = match &descriptor {
        TypeDescriptor::Compound(compound) => compound.fields.iter().all(|field| field.ty == single),
        plain => *plain == single,
    };
    // A virtual dataset whose source is missing would read as zeros.
    let mut files = vec![file.clone()];
    for mapping in dataset.dcpl().reading(&file)?.virtual_map().iter().filter(|mapping| mapping.src_filename != ".") {
        let source = file.with_file_name("").join(&mapping.src_filename);
        let is_there = File::open(&source).is_ok_and(|source| source.link_exists(&mapping.src_dataset));
        require!(is_there, "{name} is virtual, and its source {}:{} is missing", source.display(), mapping.src_dataset);
        files.push(source);
    }
    require_written(&dataset).reading(Path::new(&name))?;
    let shape = if dataset.is_scalar() { vec![1] } else { dataset.shape() };
    let spacing = dataset
        .attr("spacing")
        .and_then(|spacing| spacing.read_raw())
        .ok()
        .filter(|spacing| spacing.len() == shape.len());
    let mut array = Array::new(&shape, components, Stored { dataset, numbers, is_single }).reading(Path::new(&name))?;
    (array.name, array.files, array.spacing) = (name, files, spacing);
    Ok(array)
}

/// The strings in a dataset or attribute, of any of HDF5's four kinds, which do not convert.
pub fn texts(container: &Container) -> Option<Vec<String>> {
    fn read<S: H5Type + AsRef<[u8]>>(container: &Container) -> Option<Vec<String>> {
        Some(
            container
                .read_raw::<S>()
                .ok()?
                .iter()
                .map(|text| String::from_utf8_lossy(text.as_ref()).into_owned())
                .collect(),
        )
    }
    match container.dtype().ok()?.to_descriptor().ok()? {
        TypeDescriptor::VarLenUnicode => read::<VarLenUnicode>(container),
        TypeDescriptor::VarLenAscii => read::<VarLenAscii>(container),
        TypeDescriptor::FixedAscii(_) => read::<FixedAscii<TEXT_BYTES>>(container),
        TypeDescriptor::FixedUnicode(_) => read::<FixedUnicode<TEXT_BYTES>>(container),
        _ => None,
    }
}

pub fn text_attribute(object: &Location, name: &str) -> Option<String> {
    texts(&*object.attr(name).ok()?)?.into_iter().next()
}

pub fn number_attribute(object: &Location, name: &str) -> Option<f64> {
    object.attr(name).ok()?.read_raw().ok()?.first().copied()
}

fn unicode(text: &str) -> Result<VarLenUnicode> {
    text.parse().map_err(Error::run)
}

pub fn set<V: H5Type>(object: &Location, name: &str, value: V) -> Result<()> {
    Ok(object.new_attr::<V>().create(name)?.write_scalar(&value)?)
}

pub fn set_list<V: H5Type>(object: &Location, name: &str, values: &[V]) -> Result<()> {
    object.new_attr_builder().with_data(values).create(name)?;
    Ok(())
}

pub fn set_text(object: &Location, name: &str, text: &str) -> Result<()> {
    set(object, name, unicode(text)?)
}

/// Writes a NUL-terminated string of just its own length. netCDF accepts no other kind in a
/// dimension scale, and the safe interface only makes NUL-padded ones.
pub fn set_c_text(object: &Location, name: &CStr, text: &str) -> Result<()> {
    use hdf5_sys::{h5a, h5p, h5s, h5t};
    let text = CString::new(text).map_err(Error::run)?;
    // SAFETY: the library's lock is held, the type is as long as the text with its NUL, and the
    // library answers an invalid handle with an error.
    let status = hdf5::sync::sync(|| unsafe {
        let (kind, space) = (h5t::H5Tcopy(*hdf5::globals::H5T_C_S1), h5s::H5Screate(h5s::H5S_class_t::H5S_SCALAR));
        h5t::H5Tset_size(kind, text.count_bytes() + 1);
        let attribute = h5a::H5Acreate2(object.id(), name.as_ptr(), kind, space, h5p::H5P_DEFAULT, h5p::H5P_DEFAULT);
        [
            h5a::H5Awrite(attribute, kind, text.as_ptr().cast()),
            h5a::H5Aclose(attribute),
            h5s::H5Sclose(space),
            h5t::H5Tclose(kind),
        ]
    });
    if status.iter().any(|&status| status < 0) {
        Err(Error::run(format!("cannot write the attribute {name:?}")))
    } else {
        Ok(())
    }
}

pub fn set_texts(object: &Location, name: &str, texts: &[impl AsRef<str>]) -> Result<()> {
    set_list(object, name, &texts.iter().map(|text| unicode(text.as_ref())).collect::<Result<Vec<_>>>()?)
}

/// Writes a whole dataset from values in row-major order.
pub fn write<V: H5Type>(group: &Group, name: &str, shape: &[usize], values: &[V]) -> Result<Dataset> {
    let dataset = group.new_dataset::<V>().shape(shape).create(name)?;
    dataset.write_raw(values)?;
    Ok(dataset)
}

pub fn write_texts(group: &Group, name: &str, texts: &[impl AsRef<str>]) -> Result<Dataset> {
    write(group, name, &[texts.len()], &texts.iter().map(|text| unicode(text.as_ref())).collect::<Result<Vec<_>>>()?)
}
