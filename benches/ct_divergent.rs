//! The fan and cone projectors against their peers, and the slab split on two ranks against one.

mod support;

use std::f64::consts::TAU;

use resolvent::parallel::threads;
use resolvent::physics::Linear;
use resolvent::physics::ct::divergent::{Cone, Fan, Geometry, Pose, Rays, step};
use resolvent::simd::Level;
use support::cli::{Folder, relative_error};
use support::{best_of, header, peer, row, wanted};

/// A whole turn of unit voxels, magnified twice onto pixels of size 2, on a detector that is turned by `tilt`.
fn circle(shape: [usize; 3], detector: [usize; 2], views: usize, source: f64, tilt: f64) -> Geometry {
    let pose = |view: usize| {
        let (sin, cos) = (TAU * view as f64 / views as f64).sin_cos();
        let (rise, run) = (2.0 * tilt.sin(), 2.0 * tilt.cos());
        let (across, down) = ([run * cos, run * sin, rise], [-rise * cos, -rise * sin, run]);
        let [row, column] = detector.map(|len| (len - 1) as f64 / 2.0);
        let corner = step(step([-source * sin, source * cos, 0.0], -column, across), -row, down);
        Pose { rays: Rays::From([source * sin, -source * cos, 0.0]), corner, across, down }
    };
    Geometry { shape, spacing: [1.0; 3], detector, poses: (0..views).map(pose).collect() }
}

/// The seconds for one forward and one back projection, in this many interleaved subsets.
fn round_trip(mut projector: impl Linear<f32>, geometry: &Geometry, subsets: usize) -> f64 {
    let x: Vec<_> = (0..geometry.shape.iter().product()).map(|i: usize| (i as f32).sin()).collect();
    let subsets: Vec<Vec<_>> =
        (0..subsets).map(|first| (first..geometry.poses.len()).step_by(subsets).collect()).collect();
    let mut frames = vec![0.0; subsets[0].len() * geometry.detector[0] * geometry.detector[1]];
    let mut pulled = vec![0.0; x.len()];
    let forward = best_of(3, || subsets.iter().for_each(|views| projector.forward(&x, views, &mut frames)));
    let back = best_of(3, || subsets.iter().for_each(|views| projector.adjoint(views, &frames, &mut pulled)));
    let updates = 2e-9 * (x.len() * geometry.poses.len()) as f64;
    eprintln!("forward {forward:.3} s, back {back:.3} s, {:.2} GUPS", updates / (forward + back));
    forward + back
}

/// SVRG with TV on 256^2 x 64, timed from the first row of the history to the last.
fn slabs(name: &str, problem: &str) {
    let folder = Folder::with_job(&format!(
        "[problem]\nkind = 'ct'\n{problem}\n\
         [simulate]\ntruth = 'shepp-logan'\nnoise = 0.02\n\
         [solution]\nshape = [64, 256, 256]\nlower = 0.0\n\
         [[regulariser]]\nkind = 'tv'\nweight = 10.0\n\
         [solver]\nmethod = 'ista'\ngradient = 'svrg'\n\
         [stop]\npasses = 3\ntolerance = 0\n\
         [parallel]\nthreads = 1\n\
         [output]\nmetrics = []\n"
    ));
    let [one, two] = [1, 2].map(|ranks| {
        let result = folder.solve(ranks, "");
        (result.last("seconds") - result.values("history/seconds")[0], result.solution())
    });
    let case = format!("{name}: 2 ranks, which differ from 1 by {:.0e}", relative_error(&two.1, &one.1));
    row(&case, two.0, "1 rank", Some(one.0), 1.8);
}

fn main() {
    threads::start(1);
    header();
    let level = Level::current();
    let theirs = |case: &str| {
        peer("RESOLVENT_PYTHON", "ct_divergent.py", case).first().and_then(|line| line["seconds"].as_f64())
    };
    if wanted("fan") {
        let (geometry, theirs) = (circle([1, 512, 512], [1, 768], 720, 1024.0, 0.0), theirs("fan"));
        for (case, subsets) in [("Fan, 512^2 x 720", 1), ("the same in 60 subsets", 60)] {
            row(case, round_trip(Fan::new(&geometry, level), &geometry, subsets), "SciPy CSR", theirs, 4.0);
        }
    }
    if wanted("cone") {
        let theirs = theirs("cone");
        for (case, tilt, subsets) in
            [("Cone, 128^3 x 180", 0.0, 1), ("the same in 60 subsets", 0.0, 60), ("the same, tilted", 0.01, 1)]
        {
            let geometry = circle([128; 3], [192; 2], 180, 384.0, tilt);
            row(case, round_trip(Cone::new(&geometry, level), &geometry, subsets), "RTK Joseph", theirs, 10.0);
        }
    }
    if wanted("slabs") {
        slabs("Parallel slabs", "angles_deg = { start = 0, step = 0.5, count = 360 }");
        let cone = "beam = 'cone'\nsource_to_axis = 768\nsource_to_detector = 1536\npixel_size = 2";
        slabs("Cone slabs", &format!("angles_deg = {{ start = 0, step = 1, count = 360 }}\n{cone}"));
    }
}
