//! How a config writes an array.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use toml::Value;

use super::{Array, raw};
use crate::config::Config;
use crate::error::Blame;
use crate::field::{Field, Grid};
use crate::{Error, Real, Result, refuse, require};

/// The most entries in `{ start, step, count }` and `{ first, last, count }`.
const MAX_COUNT: usize = 100_000_000;

/// An inline list, a range, a path, or a table with a `file`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ArraySpec(pub Value);

impl JsonSchema for ArraySpec {
    fn schema_name() -> Cow<'static, str> {
        "ArraySpec".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "title": "array", "type": ["number", "string", "array", "object"] })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Steps {
    start: Option<f64>,
    step: Option<f64>,
    first: Option<f64>,
    last: Option<f64>,
    count: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    file: String,
    shape: Option<Vec<usize>>,
    dtype: Option<String>,
    #[serde(default)]
    transpose: bool,
    slice: Option<String>,
    scale: Option<f64>,
}

impl ArraySpec {
    /// The text of a spec that is a plain string: a path, or the name of something built in.
    pub fn word(&self) -> Option<&str> {
        self.0.as_str()
    }

    pub fn number(&self) -> Option<f64> {
        number(&self.0)
    }

    /// Opens the array that stands at `key`, and notes its files as inputs.
    pub fn open(&self, config: &Config, key: &str) -> Result<Array> {
        let array = match &self.0 {
            Value::String(text) => open_path(config, key, text),
            Value::Table(table) if table.contains_key("file") => config.read::<Stored>(key)?.open(config, key),
            Value::Table(_) => config.read::<Steps>(key)?.array(),
            inline => inline_array(inline),
        };
        let array = array.at(key)?;
        array.files.iter().for_each(|path| config.note_input(key, path));
        Ok(array)
    }

    /// This rank's share of a map on the solution's grid: a number, or an array. Collective.
    pub fn field<T: Real>(&self, config: &Config, key: &str, grid: &Rc<Grid>) -> Result<Field<T>> {
        let Some(value) = self.number() else {
            return grid.comm.agree(self.open(config, key))?.read_field(grid).at(key);
        };
        require!(value.is_finite(), at key, "must be finite");
        let mut field = Field::zeros(grid, grid.components);
        field.local_mut()[..grid.local_voxels()].fill(T::of(value));
        Ok(field)
    }

    /// A mask on the solution's grid, 1 inside and 0 outside in every component: an array that is
    /// non-zero inside, or just `{ slice = "0:22" }`. Collective.
    pub fn mask<T: Real>(&self, config: &Config, key: &str, grid: &Rc<Grid>) -> Result<Field<T>> {
        let mut mask =
            match self.0.as_table().filter(|table| table.len() == 1).and_then(|table| table.get("slice")?.as_str()) {
                None => self.field(config, key, grid)?,
                Some(text) => {
                    let cuts = parse_slice(text, &grid.visible_shape()).at(key)?;
                    let mut inside = vec![T::one()];
                    for (held, (range, step)) in grid.visible_region().into_iter().zip(cuts) {
                        let from = if step > 0 { range.start } else { range.end - 1 };
                        let selects =
                            |i: usize| range.contains(&i) && i.abs_diff(from).is_multiple_of(step.unsigned_abs());
                        inside = inside
                            .iter()
                            .flat_map(|&outer| held.clone().map(move |i| if selects(i) { outer } else { T::zero() }))
                            .collect();
                    }
                    let mut mask = Field::zeros(grid, grid.components);
                    mask.set_visible(&inside, 1);
                    mask
                }
            };
        mask.update([], |value, []| if value == T::zero() { value } else { T::one() });
        for component in 1..grid.components {
            mask.local_mut().copy_within(..grid.local_voxels(), component * grid.local_voxels());
        }
        Ok(mask)
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|integer| integer as f64))
}

/// The file in `"x.npy"` or `"x.h5:/group/name"`, and what is named inside it. A file whose own name has
/// a colon is taken whole.
pub fn split_inner<'a>(config: &Config, key: &str, text: &'a str) -> (&'a str, Option<&'a str>) {
    match text.rsplit_once(':').filter(|_| !config.locate(key, text).exists()) {
        Some((path, inner)) => (path, Some(inner)),
        None => (text, None),
    }
}

fn open_path(config: &Config, key: &str, text: &str) -> Result<Array> {
    let (path, inner) = split_inner(config, key, text);
    super::open(&config.input(key, path)?, inner)
}

fn inline_array(value: &Value) -> Result<Array> {
    let (mut shape, mut level) = (Vec::new(), vec![value]);
    while let Some(Value::Array(first)) = level.first() {
        shape.push(first.len());
        let rows: Option<Vec<_>> =
            level.iter().map(|row| row.as_array().filter(|row| row.len() == first.len())).collect();
        level = rows.ok_or_else(|| Error::input("its rows differ in length"))?.into_iter().flatten().collect();
    }
    let values = level.iter().map(|item| number(item).ok_or_else(|| Error::input(format!("{item} is not a number"))));
    Array::from_values(if shape.is_empty() { &[1] } else { &shape }, 1, values.collect::<Result<_>>()?)
}

impl Steps {
    fn array(&self) -> Result<Array> {
        require!((1..=MAX_COUNT).contains(&self.count), "count must be from 1 to {MAX_COUNT}");
        let (start, step) = match (self.start, self.step, self.first, self.last) {
            (Some(start), Some(step), None, None) => (start, step),
            (None, None, Some(first), Some(last)) => (first, (last - first) / (self.count - 1).max(1) as f64),
            _ => refuse!("write a range as {{ start, step, count }} or as {{ first, last, count }}"),
        };
        Array::from_values(&[self.count], 1, (0..self.count).map(|i| start + step * i as f64).collect())
    }
}

impl Stored {
    /// Transposes first, so that a slice is in the axes that the config uses everywhere else.
    fn open(&self, config: &Config, key: &str) -> Result<Array> {
        let mut array = match (&self.shape, &self.dtype) {
            (None, None) => open_path(config, key, &self.file)?,
            (Some(shape), Some(dtype)) => raw::open(&config.input(key, &self.file)?, shape, dtype.parse()?)?,
            _ => refuse!("a raw file needs both `shape` and `dtype`"),
        };
        if self.transpose {
            array = array.transposed()?;
        }
        let cuts = parse_slice(self.slice.as_deref().unwrap_or(":"), array.shape())?;
        let (region, steps): (Vec<_>, Vec<_>) = cuts.into_iter().unzip();
        array = array.window(&region, self.scale.unwrap_or(1.0))?;
        array.white = array.white.filter(|_| self.scale.is_none());
        if steps.iter().all(|&step| step == 1) { Ok(array) } else { array.strided(&steps) }
    }
}

/// NumPy's `"10:101, ::2"` as a range and a step for each axis. Unlike NumPy, it refuses a bound
/// past the end, and a single index keeps its axis.
pub fn parse_slice(text: &str, shape: &[usize]) -> Result<Vec<(Range<usize>, isize)>> {
    let parts: Vec<_> = text.split(',').collect();
    require!(parts.len() <= shape.len(), "the slice `{text}` has more axes than the shape {shape:?}");
    let cut = |(part, &len): (&str, &usize)| {
        let malformed = || Error::input(format!("`{text}` is not a slice such as \"10:101\" or \"::2, 0:64\""));
        let bounds =
            part.split(':').map(str::trim).map(|bound| (!bound.is_empty()).then(|| bound.parse::<i32>()).transpose());
        let bounds: Vec<_> = bounds.collect::<Result<_, _>>().map_err(|_| malformed())?;
        let len = len as isize;
        let place = |bound: i32| bound as isize + if bound < 0 { len } else { 0 };
        let (start, end, step) = match bounds[..] {
            [Some(index)] => (place(index), place(index) + 1, 1),
            [start, end, Some(step)] if step < 0 => {
                (end.map_or(0, |end| place(end) + 1), start.map_or(len, |start| place(start) + 1), step)
            }
            [start, end] | [start, end, None] => (start.map_or(0, place), end.map_or(len, place), 1),
            [start, end, Some(step)] if step > 0 => (start.map_or(0, place), end.map_or(len, place), step),
            _ => return Err(malformed()),
        };
        require!(
            0 <= start && start < end && end <= len,
            "the slice `{text}` is empty or reaches outside the shape {shape:?}"
        );
        Ok((start as usize..end as usize, step as isize))
    };
    parts.into_iter().chain(std::iter::repeat(":")).zip(shape).map(cut).collect()
}
