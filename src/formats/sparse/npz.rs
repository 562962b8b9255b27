//! SciPy's `.npz`.

use std::io::Read;
use std::path::Path;

use npyz::DType;

use super::{Sparse, index, sides};
use crate::error::InFile;
use crate::formats::{npy, raw};
use crate::{Result, refuse, require};

/// A file that `scipy.sparse.save_npz` wrote, in CSR, CSC or COO form.
pub fn read_npz(path: &Path) -> Result<Sparse> {
    let mut archive = zip::ZipArchive::new(std::fs::File::open(path).reading(path)?).reading(path)?;
    let mut member = |name: &str| -> Result<(DType, Vec<u8>)> {
        let Ok(mut file) = archive.by_name(&format!("{name}.npy")) else {
            refuse!("it has no `{name}`, so scipy.sparse.save_npz did not write it; save a dense matrix as .npy");
        };
        let (header, mut bytes) = (npy::header(&mut file)?, Vec::new());
        file.read_to_end(&mut bytes)?;
        Ok((header.dtype(), bytes))
    };
    let mut read = || {
        let form: String = member("format")?.1.into_iter().filter(|&byte| byte != 0).map(char::from).collect();
        let mut numbers = |name: &str| {
            let (DType::Plain(dtype), bytes) = member(name)? else { refuse!("its `{name}` holds records") };
            let (sample, mut values) = (dtype.to_string().parse::<raw::Sample>()?, Vec::new());
            require!(sample.components == 1, "it is complex, but the matrix must be real");
            sample.decode(&bytes, &mut values);
            require!(name != "indptr" || !values.is_empty(), "its index pointers are empty");
            Ok(values)
        };
        let shape = numbers("shape")?;
        match form.as_str() {
            "csr" | "csc" => Sparse::from_compressed(
                &shape,
                form == "csr",
                [numbers("indptr")?, numbers("indices")?, numbers("data")?],
            ),
            "coo" => {
                let [rows, columns, values] = [numbers("row")?, numbers("col")?, numbers("data")?];
                require!(
                    [rows.len(), columns.len()] == [values.len(); 2],
                    "its rows, columns and values differ in length"
                );
                let entries = (0..values.len()).map(|i| (index(rows[i]), index(columns[i]), values[i]));
                Sparse::from_entries(sides(&shape)?, entries.collect())
            }
            _ => refuse!("it is in {form} form; save matrix.tocsr() instead"),
        }
    };
    read().reading(path)
}
