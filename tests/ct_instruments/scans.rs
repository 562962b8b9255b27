//! Measured scans.

use crate::read;
use crate::support::{self, Folder, Output};

fn job(problem: &str) -> Folder {
    Folder::with_job(&format!("parallel.threads = 1\n[problem]\nkind = 'ct'\n{problem}"))
}

fn centre(result: &Output) -> f64 {
    result.setting("problem.centre").as_float().unwrap()
}

#[test]
fn the_steel_wires_centre_is_found() {
    let Some(path) = support::data("ct/steel_wire") else { return };
    let [data, flats, darks, angles] = ["tiffs", "flat_*", "dark_00001.tiff", "angles.txt"].map(|name| path.join(name));
    let folder = job(&format!(
        "data = {data:?}\nflats = {flats:?}\ndarks = {darks:?}\nangles_deg = {{ file = {angles:?}, slice = '10:101' }}"
    ));
    let result = folder.solve(1, "solver.method=fbp");
    assert!((centre(&result) - 85.85).abs() < 0.25, "{}", centre(&result));
    assert_eq!(result.array("solution").shape(), [135, 160, 160]);
    assert!(result.solution().iter().all(|value| value.is_finite()));
    folder.refuse(1, &format!("check job.toml problem.angles_deg={}", angles.display()), &["111 angles", "91 views"]);
}

/// The largest step in the mean over an arc about the axis, against the arcs two voxels to each
/// side, near these radii. The arcs are the 60 degrees below the axis, which cross no rod.
fn ring(solution: &[f64], radii: [f64; 2]) -> f64 {
    let side = solution.len().isqrt();
    let (middle, mut circles) = ((side - 1) as f64 / 2.0, vec![(0.0, 0.0); side]);
    for (i, value) in solution.iter().enumerate() {
        let (down, across) = ((i / side) as f64 - middle, (i % side) as f64 - middle);
        if down > 3f64.sqrt() * across.abs() {
            let circle = &mut circles[down.hypot(across).round() as usize];
            *circle = (circle.0 + value, circle.1 + 1.0);
        }
    }
    let mean = |radius: usize| circles[radius].0 / circles[radius].1;
    let near = radii.into_iter().flat_map(|radius| radius as usize - 1..=radius as usize + 2);
    near.map(|radius| (mean(radius) - (mean(radius - 2) + mean(radius + 2)) / 2.0).abs()).fold(0.0, f64::max)
}

#[test]
fn the_neutron_scans_centre_is_found_and_student_t_clears_the_rings_below_the_axis() {
    let Some(path) = support::data("ct/sinogram_360_neutron_image.tif") else { return };
    let folder = job(&format!("data = {path:?}\nangles_deg = {{ first = 0, last = 360, count = 459 }}"));
    folder.refuse(1, "check job.toml", &["no flats"]);
    let plain = folder.solve(1, "problem.air_columns=0:30 stop.passes=20");
    assert!((centre(&plain) - 244.8).abs() < 0.5, "{}", centre(&plain));
    // The faulty columns are 314 and 346.
    let radii = [314.0 - 244.8, 346.0 - 244.8];
    let ringed = ring(&plain.solution(), radii);
    drop(plain);
    let robust =
        ring(&folder.solve(1, "problem.air_columns=0:30 loss.kind=student-t stop.passes=20").solution(), radii);
    assert!(robust < 0.15 * ringed, "{robust} against {ringed}");
}

/// Matthews's correlation with a mask, after Otsu's threshold on the non-negative part.
fn matthews(solution: &[f64], mask: &[f64]) -> f64 {
    let mut sorted: Vec<_> = solution.iter().map(|value| value.max(0.0)).collect();
    sorted.sort_by(f64::total_cmp);
    let (count, total, mut below) = (sorted.len() as f64, sorted.iter().sum::<f64>(), 0.0);
    let splits = sorted.iter().zip(1..sorted.len()).map(|(&value, held)| {
        below += value;
        ((total * held as f64 / count - below).powi(2) / (held as f64 * (count - held as f64)), value)
    });
    let threshold = splits.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1;
    let mut table = [[0f64; 2]; 2];
    solution
        .iter()
        .zip(mask)
        .for_each(|(&value, &wanted)| table[usize::from(value > threshold)][usize::from(wanted > 0.0)] += 1.0);
    let [[a, b], [c, d]] = table;
    (a * d - b * c) / ((a + b) * (c + d) * (a + c) * (b + d)).sqrt()
}

#[test]
fn the_limited_angle_disc_comes_out_as_its_mask_lies() {
    let Some(path) = support::data("ct/htc2022") else { return };
    let (folder, mask) = (
        job(&format!("data = {:?}", path.join("htc2022_ta_sparse_example.mat"))),
        read(&path.join("htc2022_ta_full_recon_fbp_seg.png")),
    );
    let tv = "regulariser.0.kind=tv regulariser.0.weight=0.01 solution.lower=0 solver.gradient=svrg stop.passes=100";
    let [fbp, solution] = ["solver.method=fbp", tv]
        .map(|method| folder.solve(1, &format!("solution.shape=[512,512] {method}")).solution());
    let (direct, iterative) = (matthews(&fbp, &mask), matthews(&solution, &mask));
    println!("Matthews correlation: {iterative:.3}, and {direct:.3} by FBP");
    assert!(iterative > direct + 0.15);
    // The disc's outline fits any orientation, so compare its material with its holes, well inside it.
    let contrast = |symmetry: usize| {
        let mut sums = [[0.0; 2]; 2];
        for (i, value) in solution.iter().enumerate() {
            let [row, column] =
                [(i / 512, 1), (i % 512, 2)].map(|(at, bit)| if symmetry & bit == 0 { at } else { 511 - at });
            if (row as f64 - 255.5).hypot(column as f64 - 255.5) < 210.0 {
                let sum = &mut sums
                    [usize::from(mask[if symmetry & 4 == 0 { 512 * row + column } else { 512 * column + row }] > 0.0)];
                *sum = [sum[0] + value, sum[1] + 1.0];
            }
        }
        (sums[1][0] / sums[1][1]) / (sums[0][0] / sums[0][1]) - 1.0
    };
    assert!((1..8).all(|symmetry| contrast(0) > 2.0 * contrast(symmetry).abs()));
}

#[test]
fn headers_of_real_instruments_are_understood() {
    let Some(path) = support::data("ct") else { return };
    for (name, overrides, wanted) in [
        ("k11_nexus/k11-18014.nxs", "", "parallel-beam CT: 3001 views of 22 x 26"),
        ("htc2022/ta_subsample73.mat", "", "fan-beam CT: 61 views of 1 x 560"),
        ("htc2022/tb_subsample_90.mat", "", "fan-beam CT: 181 views of 1 x 560"),
    ] {
        let folder = Folder::default();
        folder.write("job.toml", folder.succeed(1, &format!("init ct {}", path.join(name).display())).stdout);
        assert!(folder.succeed(1, &format!("check job.toml {overrides}")).stdout.contains(wanted), "{name}");
    }
    // The header lends its geometry to a simulation, whose voxels are the scanner's own, binned.
    let folder = job(&format!("data = {:?}\nbin = 100\nviews = '::100'", path.join("nikon.xtekct")));
    folder.succeed(1, "simulate job.toml simulate.truth=shepp-logan");
    let simulated = folder.open("job.data.h5");
    assert_eq!(simulated.array("data").shape(), [32, 20, 20]);
    assert!((simulated.setting("solution.spacing")[0].as_float().unwrap() / 1.36091712918298 - 1.0).abs() < 1e-6);
}
