//! A phantom with no symmetry, and its exact line integrals along rays that are placed as the manual says.

use crate::support::Folder;

type Point = [f64; 3];

/// Density, middle and radii, for a grid that runs from -1 to 1, and the turn about z.
const ELLIPSOIDS: [(f64, Point, Point, f64); 3] = [
    (1.0, [0.05, -0.08, 0.03], [0.8, 0.62, 0.75], 0.4),
    (1.0, [0.35, 0.15, 0.2], [0.2, 0.28, 0.3], -0.7),
    (-0.7, [-0.3, -0.25, -0.15], [0.25, 0.15, 0.35], 1.0),
];

fn add(a: Point, times: f64, b: Point) -> Point {
    [0, 1, 2].map(|i| a[i] + times * b[i])
}

fn dot(a: Point, b: Point) -> f64 {
    (0..3).map(|i| a[i] * b[i]).sum()
}

/// Turns a vector from axis `from` toward axis `to`.
fn turn(mut vector: Point, from: usize, to: usize, angle: f64) -> Point {
    let (sin, cos) = angle.sin_cos();
    (vector[from], vector[to]) = (cos * vector[from] - sin * vector[to], sin * vector[from] + cos * vector[to]);
    vector
}

/// A vector in an ellipsoid's own axes, in which it is the unit ball.
fn inside(vector: Point, radii: Point, angle: f64) -> Point {
    let turned = turn(vector, 0, 1, -angle);
    [0, 1, 2].map(|i| turned[i] / radii[i])
}

/// A scan of a grid of unit voxels that is `side` wide. With one row it is of one slice.
#[derive(Clone, Copy)]
pub struct Scan {
    pub side: usize,
    pub views: usize,
    pub step_deg: f64,
    pub rows: usize,
    pub columns: usize,
    pub pixel_size: f64,
    pub centre: f64,
    /// Zero for parallel rays.
    pub source_to_axis: f64,
    pub axis_offset: f64,
    pub detector_tilt_deg: f64,
    pub axis_tilt_deg: f64,
    /// How far the source and the detector rise from one view to the next.
    pub feed: f64,
}

pub const FAN: Scan = Scan {
    side: 96,
    views: 240,
    step_deg: 1.5,
    rows: 1,
    columns: 112,
    pixel_size: 1.8,
    centre: 58.3,
    source_to_axis: 150.0,
    axis_offset: 0.0,
    detector_tilt_deg: 0.0,
    axis_tilt_deg: 0.0,
    feed: 0.0,
};
pub const CONE: Scan = Scan { side: 40, views: 72, step_deg: 5.0, rows: 44, columns: 50, centre: 25.7, ..FAN };
pub const PARALLEL: Scan = Scan { source_to_axis: 0.0, pixel_size: 1.0, step_deg: 0.75, ..FAN };

impl Scan {
    pub fn shape(&self) -> Vec<usize> {
        vec![self.side; if self.rows == 1 { 2 } else { 3 }]
    }

    pub fn data_shape(&self) -> Vec<usize> {
        if self.rows == 1 { vec![self.views, self.columns] } else { vec![self.views, self.rows, self.columns] }
    }

    /// The source or the rays' direction, the detector's middle, a column's step and a row's. The
    /// detector is twice as far from the source as the axis is.
    pub fn vectors(&self, view: usize) -> [Point; 4] {
        let (distance, tilt) = (self.source_to_axis, self.detector_tilt_deg.to_radians());
        let [across, down] =
            [[self.pixel_size, 0.0, 0.0], [0.0, 0.0, self.pixel_size]].map(|step| turn(step, 0, 2, tilt));
        let middle = add([self.axis_offset, distance, 0.0], (self.columns - 1) as f64 / 2.0 - self.centre, across);
        let source = if distance == 0.0 { [0.0, 1.0, 0.0] } else { [-self.axis_offset, -distance, 0.0] };
        let mut vectors = [source, middle, across, down].map(|vector| {
            turn(turn(vector, 1, 2, self.axis_tilt_deg.to_radians()), 0, 1, (view as f64 * self.step_deg).to_radians())
        });
        vectors[..2].iter_mut().for_each(|point| point[2] += self.feed * (view as f64 - self.views as f64 / 2.0));
        vectors
    }

    pub fn line_integrals(&self) -> Vec<f64> {
        let (half, mut values) = (self.side as f64 / 2.0, Vec::new());
        for [source, middle, across, down] in (0..self.views).map(|view| self.vectors(view)) {
            for (row, column) in (0..self.rows).flat_map(|row| (0..self.columns).map(move |column| (row, column))) {
                let pixel = add(middle, column as f64 - (self.columns - 1) as f64 / 2.0, across);
                let pixel = add(pixel, row as f64 - (self.rows - 1) as f64 / 2.0, down);
                let ray = if self.source_to_axis == 0.0 { source } else { add(pixel, -1.0, source) };
                let chords = ELLIPSOIDS.map(|(density, middle, radii, angle)| {
                    let radii = radii.map(|radius| radius * half);
                    let (from, along) = (inside(add(pixel, -half, middle), radii, angle), inside(ray, radii, angle));
                    let reach = dot(from, along).powi(2) - dot(along, along) * (dot(from, from) - 1.0);
                    density * 2.0 * (reach.max(0.0) * dot(ray, ray)).sqrt() / dot(along, along)
                });
                values.push(chords.iter().sum());
            }
        }
        values
    }

    /// Each voxel's mean density.
    pub fn truth(&self) -> Vec<f64> {
        let (side, is_flat) = (self.side, self.rows == 1);
        let at = |index: usize, sample: usize| (2 * (3 * index + sample % 3) + 1) as f64 / (3 * side) as f64 - 1.0;
        let mean = |voxel: usize| {
            let density = |sample: usize| {
                let z = if is_flat { 0.0 } else { at(voxel / (side * side), sample / 9) };
                let point = [at(voxel % side, sample), -at(voxel / side % side, sample / 3), z];
                let holds = ELLIPSOIDS.map(|(density, middle, radii, angle)| {
                    let offset = inside(add(point, -1.0, middle), radii, angle);
                    if dot(offset, offset) < 1.0 { density } else { 0.0 }
                });
                holds.iter().sum::<f64>()
            };
            (0..27).map(density).sum::<f64>() / 27.0
        };
        (0..self.shape().iter().product()).map(mean).collect()
    }

    /// A config for it, with no centre and no data.
    pub fn config(&self) -> String {
        let Self { views, step_deg, pixel_size, source_to_axis, axis_offset, detector_tilt_deg, axis_tilt_deg, .. } =
            *self;
        let mut text = format!(
            "solution = {{ shape = {:?}, spacing = 1.0 }}\nparallel.threads = 1\n[problem]\nkind = 'ct'\n\
             detector_shape = {:?}\n",
            self.shape(),
            &self.data_shape()[1..]
        );
        if source_to_axis > 0.0 {
            text += if self.rows == 1 { "beam = 'fan'\n" } else { "beam = 'cone'\n" };
        }
        if self.feed != 0.0 {
            return text + "vectors = 'vectors.npy'\n";
        }
        if source_to_axis > 0.0 {
            let to_detector = 2.0 * source_to_axis;
            text += &format!(
                "source_to_axis = {source_to_axis}\nsource_to_detector = {to_detector}\naxis_offset = {axis_offset}\n"
            );
        }
        text + &format!(
            "angles_deg = {{ start = 0, step = {step_deg}, count = {views} }}\npixel_size = {pixel_size}\n\
             detector_tilt_deg = {detector_tilt_deg}\naxis_tilt_deg = {axis_tilt_deg}\n"
        )
    }

    /// A folder with its config, and its exact line integrals as the data.
    pub fn folder(&self) -> Folder {
        let folder = Folder::with_job(&(self.config() + "data = 'data.npy'\n"));
        folder.write_array("data.npy", &self.data_shape(), self.line_integrals());
        if self.feed != 0.0 {
            let vectors = (0..self.views).flat_map(|view| self.vectors(view)).flatten().collect();
            folder.write_array("vectors.npy", &[self.views, 12], vectors);
        }
        folder
    }

    /// The override that gives the centre, unless vectors do.
    pub fn centred(&self) -> String {
        if self.feed == 0.0 { format!("problem.centre={}", self.centre) } else { String::new() }
    }
}
