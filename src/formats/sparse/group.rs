//! HDF5 groups of compressed rows or columns.

use std::path::Path;

use super::{Sparse, sides};
use crate::error::InFile;
use crate::formats::h5;
use crate::{Error, Result, refuse, require};

/// The matrix in the group `inner`, or else at the root or in the only group that holds one, as
/// AnnData, h5sparse and MATLAB 7.3 store them. `None` if there is no such group.
pub fn read_hdf5(path: &Path, inner: Option<&str>) -> Result<Option<Sparse>> {
    let file = h5::open(path)?;
    let mut groups = match inner {
        Some(name) => file.group(name).into_iter().collect(),
        None => [file.group("/").into_iter().collect(), file.groups().unwrap_or_default()].concat(),
    };
    groups.retain(|group| group.link_exists("indptr") || group.link_exists("jc"));
    match &groups[..] {
        [] => Ok(None),
        [group] => read_group(group).reading(path).map(Some),
        [first, ..] => refuse!("say which matrix to read, as in \"{}:{}\"", path.display(), first.name()),
    }
}

fn read_group(group: &hdf5::Group) -> Result<Sparse> {
    let list = |name: &str| {
        let dataset = group.dataset(name).map_err(|_| Error::input(format!("{} has no `{name}`", group.name())))?;
        h5::array(dataset)?.read_list()
    };
    if let Some(rows) = h5::number_attribute(group, "MATLAB_sparse") {
        let parts = [list("jc")?, list("ir")?, list("data")?];
        return Sparse::from_compressed(&[rows, parts[0].len() as f64 - 1.0], false, parts);
    }
    let stated = ["shape", "h5sparse_shape"].iter().find_map(|name| group.attr(name).ok()?.read_raw::<f64>().ok());
    let (shape, parts) =
        (stated.map_or_else(|| list("shape"), Ok)?, [list("indptr")?, list("indices")?, list("data")?]);
    let [rows, columns] = sides(&shape)?;
    let form = ["encoding-type", "h5sparse_format", "format"].iter().find_map(|name| h5::text_attribute(group, name));
    require!(
        form.is_some() || rows != columns,
        "{} is square, so it needs the attribute `format`, \"csr\" or \"csc\"",
        group.name()
    );
    Sparse::from_compressed(&shape, form.map_or(parts[0].len() - 1 == rows, |form| form.starts_with("csr")), parts)
}

impl Sparse {
    /// Fills an HDF5 group as AnnData does.
    pub fn write(&self, group: &hdf5::Group) -> Result<()> {
        h5::set_text(group, "encoding-type", "csr_matrix")?;
        h5::set_list(group, "shape", &[self.rows(), self.columns])?;
        h5::write(group, "indptr", &[self.starts.len()], &self.starts)?;
        h5::write(group, "indices", &[self.indices.len()], &self.indices)?;
        h5::write(group, "data", &[self.values.len()], &self.values).map(drop)
    }
}
