//! The clean images that training draws from.

use std::f64::consts::PI;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rand::RngExt;

use super::TrainSettings;
use crate::config::Config;
use crate::error::{Blame, InFile};
use crate::field::{Field, Grid};
use crate::formats::{self, Array, ArraySpec};
use crate::physics::phantom::{self, Ellipsoid};
use crate::random::Generator;
use crate::{Result, require};

const ELLIPSES: &str = "ellipses";
const PICTURES: [&str; 4] = ["png", "tif", "tiff", "npy"];

/// Each image as its array and its place there. With none, the images are random ellipses.
pub struct Images(Vec<(Array, usize)>);

/// The files that a folder or a pattern names, in order, or `None` if `word` is neither.
fn listed(config: &Config, key: &str, word: &str) -> Result<Option<Vec<PathBuf>>> {
    let path = config.locate(key, word);
    let escaped = |path: &Path| PathBuf::from(glob::Pattern::escape(&path.to_string_lossy()));
    let pattern = match path.is_dir() {
        true => escaped(&path).join("*"),
        false if !path.exists() && word.contains(['*', '?', '[']) => escaped(&config.locate(key, "")).join(word),
        false => return Ok(None),
    };
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let files = glob::glob_with(&pattern.to_string_lossy(), options).reading(&path)?.flatten();
    let files: Vec<_> = files.filter(|file| !path.is_dir() || PICTURES.contains(&&*formats::extension(file))).collect();
    require!(!files.is_empty(), "there are no pictures at {}", path.display());
    Ok(Some(files))
}

impl Images {
    fn open(config: &Config, key: &str, spec: &ArraySpec) -> Result<Self> {
        if spec.word() == Some(ELLIPSES) {
            return Ok(Self(Vec::new()));
        }
        let arrays = match spec.word().map_or(Ok(None), |word| listed(config, key, word)).at(key)? {
            None => vec![spec.open(config, key)?],
            Some(files) => {
                files.iter().for_each(|file| config.note_input(key, file));
                files.iter().map(|file| formats::open(file, None)).collect::<Result<_>>().at(key)?
            }
        };
        let mut images = Vec::new();
        for array in arrays {
            let shape = array.shape();
            require!(matches!(shape.len(), 2 | 3), at key, "{} must be (y, x) or (image, y, x), not {shape:?}", array.name);
            images.extend((0..if shape.len() == 3 { shape[0] } else { 1 }).map(|index| (array.clone(), index)));
        }
        Ok(Self(images))
    }

    /// The images to train on, and those to validate on.
    pub fn split(config: &Config, settings: &TrainSettings) -> Result<[Self; 2]> {
        let mut training = Self::open(config, "train.images", settings.images.as_ref().expect("that was checked"))?;
        let validation = match (&settings.validation, training.0.len()) {
            (Some(spec), _) => Self::open(config, "train.validation", spec)?,
            (None, count) => {
                require!(count != 1, at "train.images", "holds one image, so none can be held out; add more, or name train.validation");
                Self(training.0.split_off(count - count.div_ceil(10)))
            }
        };
        Ok([training, validation])
    }

    /// How many there are, unless they are generated.
    pub fn count(&self) -> Option<usize> {
        Some(self.0.len()).filter(|&count| count > 0)
    }

    /// The largest shape that can be cut from all of them.
    pub fn shape(&self) -> Option<[usize; 2]> {
        self.0.iter().map(|(array, _)| sides(array)).reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1])])
    }

    /// Refuses images that cannot fill the grid, or that hold a NaN, before the training starts.
    pub fn check(&self, key: &str, grid: &Grid) -> Result<()> {
        let shape = grid.visible_shape();
        for (array, index) in &self.0 {
            let [rows, columns] = sides(array);
            require!(rows >= shape[0] && columns >= shape[1], at key, "{} is {rows} x {columns}, smaller than solution.shape, {shape:?}", array.name);
            require!(array.components() <= grid.components, at key, "{} is complex, but the solution is real", array.name);
            array.read::<f32>(&[*index..index + 1, 0..rows, 0..columns][3 - array.shape().len()..]).at(key)?;
        }
        Ok(())
    }

    /// A random crop of a random image, perhaps flipped and transposed.
    pub fn draw(&self, grid: &Rc<Grid>, augment: bool, random: &mut Generator) -> Result<Field<f32>> {
        let (index, corner) = (random.random_range(0..self.0.len().max(1)), random.random());
        let turns = if augment { random.random() } else { [false; 3] };
        self.cut(grid, index, corner, turns, random)
    }

    /// The middle of image `index`.
    pub fn middle(&self, grid: &Rc<Grid>, index: usize, random: &mut Generator) -> Result<Field<f32>> {
        self.cut(grid, index, [0.5; 2], [false; 3], random)
    }

    /// `corner` places the crop, from 0 to 1 on each axis. `turns` flip each axis, and swap the two.
    fn cut(
        &self,
        grid: &Rc<Grid>,
        index: usize,
        corner: [f64; 2],
        [down, across, swaps]: [bool; 3],
        random: &mut Generator,
    ) -> Result<Field<f32>> {
        let (mut image, shape) = (Field::zeros(grid, grid.components), grid.visible_shape());
        let Some((array, index)) = self.0.get(index) else {
            ellipses(&mut image, random);
            return Ok(with_phase(image, random));
        };
        let [rows, columns] = [0, 1].map(|axis| {
            let first = (corner[axis] * (sides(array)[axis] - shape[axis] + 1) as f64) as usize;
            first..first + shape[axis]
        });
        let values = array.read::<f32>(&[*index..index + 1, rows, columns][3 - array.shape().len()..])?;
        let parts = array.components();
        let turned = (0..shape[0] * shape[1]).flat_map(|pixel| {
            let (row, column) = (pixel / shape[1], pixel % shape[1]);
            let (row, column) = if swaps && shape[0] == shape[1] { (column, row) } else { (row, column) };
            let (row, column) =
                (if down { shape[0] - 1 - row } else { row }, if across { shape[1] - 1 - column } else { column });
            &values[(row * shape[1] + column) * parts..][..parts]
        });
        image.set_visible(&turned.copied().collect::<Vec<_>>(), parts);
        Ok(if parts == 1 { with_phase(image, random) } else { image })
    }
}

fn sides(array: &Array) -> [usize; 2] {
    *array.shape().last_chunk().expect("an image has two axes")
}

/// Fills a picture with overlapping random ellipses, to a peak of 1.
pub fn ellipses(image: &mut Field<f32>, random: &mut Generator) {
    let ellipse = |index: usize, random: &mut Generator| {
        let size = if index < 3 { 0.6 } else { 0.3 };
        Ellipsoid {
            density: random.random_range(if index < 3 { 0.2..0.6 } else { -0.4..0.6 }),
            radii: [size * random.random_range(0.1..1.0), size * random.random_range(0.1..1.0), 1.0],
            centre: [random.random_range(-0.9..0.9) * (1.0 - size), random.random_range(-0.9..0.9) * (1.0 - size), 0.0],
            turn_deg: random.random_range(0.0..180.0),
        }
    };
    let count = random.random_range(15..40);
    phantom::draw(&(0..count).map(|index| ellipse(index, random)).collect::<Vec<_>>(), image);
    image.scale(image.max_entry().max(f64::MIN_POSITIVE).recip());
}

/// Gives a real image on a complex grid a smooth random phase. Else a network would learn that
/// there is none.
fn with_phase(mut image: Field<f32>, random: &mut Generator) -> Field<f32> {
    let grid = image.grid().clone();
    if grid.components == 2 {
        let terms: [f64; 6] = std::array::from_fn(|_| random.random_range(-1.0..1.0));
        let (real, imaginary) = image.local_mut().split_at_mut(grid.voxels());
        for (pixel, (re, im)) in real.iter_mut().zip(imaginary).enumerate() {
            let [y, x] = [(pixel / grid.shape[1], 0), (pixel % grid.shape[1], 1)]
                .map(|(at, axis)| 2.0 * at as f64 / grid.shape[axis] as f64 - 1.0);
            let phase: f64 = terms.iter().zip([PI, y, x, y * y, x * y, x * x]).map(|(term, power)| term * power).sum();
            (*re, *im) = (*re * phase.cos() as f32, *re * phase.sin() as f32);
        }
    }
    image
}
