//! An array in any format, read a box at a time so that a rank holds only its share.

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use ndarray::{ArrayD, ArrayViewD, Slice};

use crate::field::{Field, Grid};
use crate::{Error, Real, Result, require};

/// The most entries in one array: eight times an 8192^3 volume.
const MAX_ENTRIES: usize = 1 << 42;
/// The most axes, as in NumPy and HDF5.
const MAX_AXES: usize = 32;
/// More than deflate (1032) or LZW can shrink data by.
pub(super) const MAX_COMPRESSION: u64 = 4096;
/// Entries converted at once, which bounds the memory that reading adds.
const PIECE: usize = 1 << 20;

/// The entries in a shape, refusing an empty or absurd one before anything is allocated.
pub fn checked_len(shape: &[usize]) -> Result<usize> {
    require!(shape.len() <= MAX_AXES, "its {} axes are past the limit of {MAX_AXES}", shape.len());
    let len = shape.iter().try_fold(1usize, |len, &axis| len.checked_mul(axis));
    require!(len != Some(0), "the shape {shape:?} is empty");
    len.filter(|&len| len <= MAX_ENTRIES)
        .ok_or_else(|| Error::input(format!("the shape {shape:?} is past the limit of 2^42 entries")))
}

/// Refuses a shape that `stored` bytes could not hold, however well they were compressed.
pub(super) fn require_stored(shape: &[usize], bits_each: usize, stored: u64) -> Result<()> {
    let least = checked_len(shape)? as u64 * bits_each as u64 / 8 / MAX_COMPRESSION;
    require!(least <= stored, "it claims the shape {shape:?}, which its {stored} bytes cannot hold");
    Ok(())
}

/// What a format provides.
pub trait Source {
    /// The entries of a non-empty box inside the array, in row-major order; complex ones as pairs.
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>>;
}

/// Values with a last axis for the components.
struct Memory(ArrayD<f64>);

impl Source for Memory {
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>> {
        let view = self
            .0
            .slice_each_axis(|axis| region.get(axis.axis.0).map_or(Slice::from(..), |range| range.clone().into()));
        Ok(view.as_standard_layout().into_owned().into_raw_vec_and_offset().0)
    }
}

/// A box of another array, times a factor.
struct Window {
    whole: Array,
    starts: Vec<usize>,
    factor: f64,
}

impl Source for Window {
    fn read(&self, region: &[Range<usize>]) -> Result<Vec<f64>> {
        let shifted: Vec<_> =
            region.iter().zip(&self.starts).map(|(range, start)| range.start + start..range.end + start).collect();
        let mut values = self.whole.source.read(&shifted)?;
        values.iter_mut().for_each(|value| *value *= self.factor);
        Ok(values)
    }
}

#[derive(Clone)]
pub struct Array {
    /// What messages call it.
    pub name: String,
    /// Every file that its values come from.
    pub files: Vec<PathBuf>,
    /// The distance between entries on each axis, if the file gives it.
    pub spacing: Option<Vec<f64>>,
    /// How far the first entry lies from the file's first, on each axis, in the units of `spacing`.
    pub cropped: Vec<f64>,
    /// The stored value of white, for a picture in an integer format.
    pub white: Option<f64>,
    shape: Vec<usize>,
    components: usize,
    source: Rc<dyn Source>,
}

impl Array {
    /// `components` is 1 for a real array and 2 for a complex one.
    pub fn new(shape: &[usize], components: usize, source: impl Source + 'static) -> Result<Self> {
        checked_len(shape)?;
        let source = Rc::new(source);
        Ok(Self {
            name: "the array".into(),
            files: Vec::new(),
            spacing: None,
            cropped: vec![0.0; shape.len()],
            white: None,
            shape: shape.to_vec(),
            components,
            source,
        })
    }

    /// An array in memory, from values in row-major order.
    pub fn from_values(shape: &[usize], components: usize, values: Vec<f64>) -> Result<Self> {
        let values = ArrayD::from_shape_vec([shape, &[components]].concat(), values).map_err(Error::input)?;
        Self::new(shape, components, Memory(values))
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn components(&self) -> usize {
        self.components
    }

    pub fn whole(&self) -> Vec<Range<usize>> {
        self.shape.iter().map(|&len| 0..len).collect()
    }

    /// A box's values as they are stored, NaN and all.
    pub fn read_raw<T: Real>(&self, region: &[Range<usize>]) -> Result<Vec<T>> {
        let len: usize = region.iter().map(Range::len).product();
        let mut values = Vec::new();
        values
            .try_reserve_exact(len * self.components)
            .map_err(|_| Error::input(format!("{} does not fit in memory", self.name)))?;
        let mut append =
            |piece: &[Range<usize>]| self.source.read(piece).map(|read| values.extend(read.into_iter().map(T::of)));
        match region.first() {
            _ if len == 0 => {}
            None => append(region)?,
            Some(planes) => {
                let step = (PIECE / (len / planes.len())).max(1);
                let mut piece = region.to_vec();
                for start in planes.clone().step_by(step) {
                    piece[0] = start..planes.end.min(start + step);
                    append(&piece)?;
                }
            }
        }
        Ok(values)
    }

    /// A box's values in row-major order, complex ones as pairs. Refuses NaN and infinity.
    pub fn read<T: Real>(&self, region: &[Range<usize>]) -> Result<Vec<T>> {
        let values = self.read_raw::<T>(region)?;
        let Some(bad) = values.iter().position(|value| !value.is_finite()) else { return Ok(values) };
        let mut rest = bad / self.components;
        let mut index = vec![0; region.len()];
        for (axis, range) in region.iter().enumerate().rev() {
            index[axis] = range.start + rest % range.len();
            rest /= range.len();
        }
        Err(Error::input(format!("{} holds {} at index {index:?}", self.name, values[bad])))
    }

    pub fn read_all<T: Real>(&self) -> Result<Vec<T>> {
        self.read(&self.whole())
    }

    /// Entry `index` of the first axis.
    pub fn read_plane<T: Real>(&self, index: usize) -> Result<Vec<T>> {
        let mut region = self.whole();
        region[0] = index..index + 1;
        self.read(&region)
    }

    /// The values of a real array with at most one axis longer than 1.
    pub fn read_list(&self) -> Result<Vec<f64>> {
        let is_list = self.components == 1 && self.shape.iter().filter(|&&len| len > 1).count() <= 1;
        require!(is_list, "{} must be a list of real numbers, but its shape is {:?}", self.name, self.shape);
        self.read_all()
    }

    /// Reads this rank's share of an array of the result's shape. The margin is zero. Collective.
    pub fn read_field<T: Real>(&self, grid: &Rc<Grid>) -> Result<Field<T>> {
        let shape = grid.visible_shape();
        let long = |shape: &[usize]| shape.iter().copied().filter(|&len| len > 1).collect::<Vec<_>>();
        require!(
            long(&self.shape) == long(&shape),
            "{} has shape {:?}, but the solution has {shape:?}",
            self.name,
            self.shape
        );
        require!(self.components <= grid.components, "{} is complex, but the solution is real", self.name);
        let values = if self.shape == shape {
            self.read(&grid.visible_region())
        } else {
            self.read_all()
                .and_then(|values| Self::from_values(&shape, self.components, values)?.read(&grid.visible_region()))
        };
        let mut field = Field::zeros(grid, grid.components);
        field.set_visible(&grid.comm.agree(values)?, self.components);
        Ok(field)
    }

    /// A box of this array, times `factor`. Nothing is read.
    pub fn window(&self, region: &[Range<usize>], factor: f64) -> Result<Self> {
        let shape: Vec<_> = region.iter().map(Range::len).collect();
        checked_len(&shape)?;
        let source =
            Rc::new(Window { whole: self.clone(), starts: region.iter().map(|range| range.start).collect(), factor });
        let mut array = Self { shape, source, ..self.clone() };
        for ((cropped, range), step) in array.cropped.iter_mut().zip(region).zip(self.spacing.iter().flatten()) {
            *cropped += range.start as f64 * step;
        }
        Ok(array)
    }

    /// The array scaled so that white is 1, if it is a picture in an integer format. Nothing is read.
    pub fn over_white(&self) -> Result<Self> {
        self.window(&self.whole(), self.white.map_or(1.0, f64::recip))
    }

    /// Reads the whole array and rearranges it. The view's last axis is the components.
    fn rearranged(&self, rearrange: impl FnOnce(ArrayViewD<'_, f64>) -> ArrayViewD<'_, f64>) -> Result<Self> {
        let values = self.read_raw(&self.whole())?;
        let view =
            ArrayViewD::from_shape([&self.shape[..], &[self.components]].concat(), &values).map_err(Error::input)?;
        let values = rearrange(view).as_standard_layout().into_owned();
        Ok(Self { shape: values.shape()[..self.shape.len()].to_vec(), source: Rc::new(Memory(values)), ..self.clone() })
    }

    /// The array with its axes in reverse order.
    pub fn transposed(&self) -> Result<Self> {
        let axes: Vec<_> = (0..self.shape.len()).rev().chain([self.shape.len()]).collect();
        let mut array = self.rearranged(|view| view.permuted_axes(axes))?;
        array.spacing.iter_mut().for_each(|spacing| spacing.reverse());
        array.cropped.reverse();
        Ok(array)
    }

    /// Every `steps[axis]`-th entry; a negative step starts from the end.
    pub fn strided(&self, steps: &[isize]) -> Result<Self> {
        let mut array = self.rearranged(|mut view| {
            view.slice_each_axis_inplace(|axis| Slice::new(0, None, steps.get(axis.axis.0).copied().unwrap_or(1)));
            view
        })?;
        array.spacing.iter_mut().flatten().zip(steps).for_each(|(spacing, step)| *spacing *= step.abs() as f64);
        Ok(array)
    }
}
