//! The projector against a plain sum, ASTRA and exact integrals, on every vector level.

use rand::RngExt;
use resolvent::field::{Field, Grid};
use resolvent::parallel::Comm;
use resolvent::physics::ct::parallel::{Geometry, Projector};
use resolvent::physics::phantom;
use resolvent::random::{Generator, generator};
use resolvent::simd::Level;

use crate::support::{Output, project, relative_error};

fn forward(geometry: &Geometry, level: Level, volume: &[f32]) -> Vec<f32> {
    let views: Vec<_> = (0..geometry.angles.len()).collect();
    let mut sinogram =
        vec![f32::NAN; views.len() * geometry.bins * volume.len() / (geometry.shape[0] * geometry.shape[1])];
    Projector::new(geometry, level).forward(volume, &views, &mut sinogram);
    sinogram
}

/// Joseph's method as his paper has it: along each ray, interpolate in each row or column.
fn joseph(geometry: &Geometry, image: &[f32], angle: f64, bin: usize) -> f64 {
    let Geometry { shape: [rows, columns], spacing: [dy, dx], .. } = *geometry;
    let ((sin, cos), u) = (angle.sin_cos(), (bin as f64 - geometry.centre) * geometry.pixel_size);
    let middle = |len: usize| (len - 1) as f64 / 2.0;
    let interpolate = |position: f64, len: usize, at: &dyn Fn(usize) -> f32| {
        let tap = |i: f64| {
            if i >= 0.0 && i < len as f64 { f64::from(at(i as usize)) * (1.0 - (position - i).abs()) } else { 0.0 }
        };
        tap(position.floor()) + tap(position.floor() + 1.0)
    };
    if (dx * cos).abs() >= (dy * sin).abs() {
        let column = |row: usize| (u - (middle(rows) - row as f64) * dy * sin) / cos / dx + middle(columns);
        (0..rows).map(|row| interpolate(column(row), columns, &|i| image[row * columns + i])).sum::<f64>() * dy
            / cos.abs()
    } else {
        let row = |column: usize| middle(rows) - (u - (column as f64 - middle(columns)) * dx * cos) / sin / dy;
        (0..columns).map(|column| interpolate(row(column), rows, &|i| image[i * columns + column])).sum::<f64>() * dx
            / sin.abs()
    }
}

/// Odd sizes, off-centre axes, and voxels from far finer than the pixels to far coarser.
fn random_case(case: u64) -> (Geometry, usize, Generator) {
    let mut random = generator(0, "geometry", case);
    let largest = if case == 0 { 700 } else { 70 };
    let shape = [0; 2].map(|_| random.random_range(if case == 0 { 600 } else { 1 }..largest));
    let spacing = [0; 2].map(|_| if case.is_multiple_of(3) { 1.0 } else { 2f64.powf(random.random_range(-4.0..4.0)) });
    let bins = random.random_range(8..2 * largest);
    let axes = [0.0, 90.0, 180.0, 45.0, -135.0].map(f64::to_radians);
    let angles = (0..if case == 1 { 70 } else { 6 }).map(|_| random.random_range(-7.0..7.0)).chain(axes).collect();
    let geometry =
        Geometry { shape, spacing, bins, pixel_size: 1.0, centre: random.random_range(0.0..bins as f64 - 1.0), angles };
    (geometry, 1 + case as usize % 7, random)
}

fn noise(len: usize, random: &mut Generator) -> Vec<f32> {
    (0..len).map(|_| random.random_range(-1.0..1.0)).collect()
}

#[test]
fn it_agrees_with_a_plain_sum_in_double_precision() {
    for case in 0..60 {
        let (geometry, slices, mut random) = random_case(case);
        let volume = noise(slices * geometry.shape[0] * geometry.shape[1], &mut random);
        let mut expected = Vec::new();
        for (&angle, image) in geometry
            .angles
            .iter()
            .flat_map(|angle| volume.chunks(volume.len() / slices).map(move |image| (angle, image)))
        {
            expected.extend((0..geometry.bins).map(|bin| joseph(&geometry, image, angle, bin)));
        }
        for level in Level::available() {
            let error = relative_error(&forward(&geometry, level, &volume), &expected);
            assert!(error < 1e-5, "{error:.1e} on {}: {geometry:?}", level.name());
        }
    }
}

#[test]
fn the_back_projector_is_the_transpose_on_every_level() {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
    for (case, level) in (0..60).flat_map(|case| Level::available().into_iter().map(move |level| (case, level))) {
        let (geometry, slices, mut random) = random_case(case);
        let x = noise(slices * geometry.shape[0] * geometry.shape[1], &mut random);
        let ax = forward(&geometry, level, &x);
        let (y, mut aty) = (noise(ax.len(), &mut random), vec![0.0; x.len()]);
        Projector::new(&geometry, level).back(&(0..geometry.angles.len()).collect::<Vec<_>>(), &y, &mut aty);
        let gap = (dot(&ax, &y) - dot(&x, &aty)).abs() / (dot(&ax, &ax) * dot(&y, &y)).sqrt();
        assert!(gap < 1e-6, "{gap:.1e} on {}: {geometry:?}", level.name());
    }
}

#[test]
fn it_agrees_with_astra() {
    let fixture = Output(hdf5::File::open(project("tests/fixtures/ct/astra.h5")).unwrap());
    let angles: Vec<_> = fixture.values("angles_deg").into_iter().map(f64::to_radians).collect();
    let cases = fixture.0.group("cases").unwrap().datasets().unwrap();
    assert_eq!(cases.len(), 4);
    for case in cases {
        let number = |name: &str| case.attr(name).unwrap().read_scalar::<f64>().unwrap();
        let (shape, bins) = (["rows", "columns"].map(|name| number(name) as usize), case.shape()[1]);
        let geometry = Geometry {
            shape,
            spacing: [1.0; 2],
            bins,
            pixel_size: number("pixel_size"),
            centre: (bins - 1) as f64 / 2.0,
            angles: angles.clone(),
        };
        let pixel = |row: usize, column: usize| ((3 * row * row + 7 * column + row * column) % 23) as f32 / 23.0;
        let image: Vec<_> = (0..shape[0] * shape[1]).map(|i| pixel(i / shape[1], i % shape[1])).collect();
        let error = relative_error(&forward(&geometry, Level::current(), &image), &fixture.values(&case.name()));
        assert!(error < 1e-4, "{error:.1e}: {geometry:?}");
    }
}

#[test]
fn it_converges_to_exact_ellipse_integrals() {
    let error = |side: usize| {
        let (ellipses, step) = (phantom::shepp_logan(), 2.0 / side as f64);
        let angles = (0..23).map(|view| 0.1 + 0.27 * f64::from(view)).collect();
        let geometry = Geometry {
            shape: [side; 2],
            spacing: [step; 2],
            bins: side,
            pixel_size: step,
            centre: side as f64 / 2.0 - 1.3,
            angles,
        };
        let mut image = Field::<f32>::zeros(&Grid::new(&[side; 2], &Comm::solo()).into(), 1);
        phantom::draw(&ellipses, &mut image);
        let chord = |ellipse: &phantom::Ellipsoid, angle: f64, u: f64| {
            let ([a, b, _], turned) = (ellipse.radii, angle - ellipse.turn_deg.to_radians());
            let width = (a * turned.cos()).powi(2) + (b * turned.sin()).powi(2);
            let offset = u - ellipse.centre[0] * angle.cos() - ellipse.centre[1] * angle.sin();
            2.0 * ellipse.density * a * b * (width - offset * offset).max(0.0).sqrt() / width
        };
        let rays = geometry
            .angles
            .iter()
            .flat_map(|&angle| (0..side).map(move |bin| (angle, (bin as f64 - geometry.centre) * step)));
        let exact: Vec<f64> =
            rays.map(|(angle, u)| ellipses.iter().map(|ellipse| chord(ellipse, angle, u)).sum()).collect();
        relative_error(&forward(&geometry, Level::current(), image.local()), &exact)
    };
    assert!(error(1024) < 5e-3 && error(1024) < 0.3 * error(256), "{} and {}", error(256), error(1024));
}
