//! Reading any array as complex values, or as one real number for each sample.

use num_complex::Complex32;

use crate::config::Config;
use crate::error::Blame;
use crate::formats::{Array, ArraySpec, h5};
use crate::{Error, Result, refuse, require};

/// Entries read at once from a plain file. Pieces that stay in cache halve the time that reading takes.
const PIECE: usize = 1 << 12;

/// Replaces `values` by those at an index of some leading axes, as complex numbers.
pub fn read_into(array: &Array, indices: &[Option<usize>], values: &mut Vec<Complex32>) -> Result<()> {
    let mut region = array.whole();
    for (range, index) in region.iter_mut().zip(indices) {
        *range = index.map_or(range.clone(), |index| index..index + 1);
    }
    let (len, axis) = (
        region.iter().map(|range| range.len()).product::<usize>(),
        region.iter().position(|range| range.len() > 1).unwrap_or(0),
    );
    let planes = region[axis].clone();
    // HDF5 would unpack a compressed chunk again for every piece.
    let step = if array.files.iter().any(|path| h5::is_hdf5(path)) {
        planes.len()
    } else {
        PIECE.div_ceil(len / planes.len())
    };
    values.clear();
    values.try_reserve(len).map_err(|_| Error::input(format!("{} does not fit in memory", array.name)))?;
    for start in planes.clone().step_by(step) {
        region[axis] = start..planes.end.min(start + step);
        let piece = array.read::<f32>(&region)?;
        match array.components() {
            1 => values.extend(piece.into_iter().map(Complex32::from)),
            _ => values.extend_from_slice(bytemuck::cast_slice(&piece)),
        }
    }
    Ok(())
}

pub fn read_complex(array: &Array, indices: &[Option<usize>]) -> Result<Vec<Complex32>> {
    let mut values = Vec::new();
    read_into(array, indices, &mut values).map(|()| values)
}

pub fn long_axes(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&len| len > 1).collect()
}

/// The mask or the weights at `key`, if there are any, for one coil's samples of this shape.
pub fn on_samples(config: &Config, key: &str, spec: &Option<ArraySpec>, shape: &[usize]) -> Result<Option<Vec<f32>>> {
    spec.as_ref().map(|spec| broadcast(&spec.open(config, key)?, shape).at(key)).transpose()
}

/// A real, non-negative array stretched to a shape by NumPy's rule.
fn broadcast(array: &Array, shape: &[usize]) -> Result<Vec<f32>> {
    require!(!shape.is_empty(), "the readouts of this file have no fixed shape; use loss.weights");
    let values = read_complex(array, &[])?;
    require!(
        values.iter().all(|value| value.re >= 0.0 && value.im == 0.0),
        "{} must be real and not negative",
        array.name
    );
    let own = if long_axes(array.shape()) == long_axes(shape) { shape } else { array.shape() };
    let view = ndarray::ArrayViewD::from_shape(own, &values).map_err(Error::input)?;
    let Some(stretched) = view.broadcast(shape) else {
        refuse!(
            "{} has shape {:?}, which does not stretch to one coil's samples, {shape:?}",
            array.name,
            array.shape()
        );
    };
    Ok(stretched.iter().map(|value| value.re).collect())
}
