//! One scan, stored as several instruments would store it, gives one answer.

use resolvent::formats::h5;

use crate::exact::{CONE, Scan};
use crate::read;
use crate::support::{Folder, relative_error};

const SCAN: Scan = Scan {
    side: 24,
    views: 30,
    step_deg: 6.0,
    rows: 6,
    columns: 30,
    pixel_size: 1.0,
    centre: 14.5,
    source_to_axis: 0.0,
    ..CONE
};
const FRAME: usize = SCAN.rows * SCAN.columns;
const FBP: &str = "solver.method = 'fbp'\nparallel.threads = 1\n[problem]\nkind = 'ct'\ncentre = 14.5\n";

fn flat() -> Vec<f64> {
    (0..FRAME).map(|pixel| 5000.0 + 37.0 * (pixel % 11) as f64).collect()
}

/// With a dark of 100, for an attenuation of 0.05.
fn counts() -> Vec<f64> {
    SCAN.line_integrals()
        .iter()
        .zip(flat().iter().cycle())
        .map(|(line, flat)| 100.0 + (flat - 100.0) * (-0.05 * line).exp())
        .collect()
}

fn expected() -> Vec<f64> {
    let solution = SCAN.folder().solve(1, "solver.method=fbp solution={} problem.centre=14.5").solution();
    solution.iter().map(|value| 0.05 * value).collect()
}

#[test]
fn a_folder_of_tiffs_is_read_in_natural_order_and_exported() {
    let angles = "angles_deg = 'angles.txt'\ndata = 'scan'\nflats = 'scan/flat_*'\ndarks = 100\n";
    let folder = Folder::with_job(&format!("{FBP}{angles}"));
    std::fs::create_dir(folder.path("scan")).unwrap();
    for (view, frame) in counts().chunks(FRAME).enumerate() {
        folder.write_array(&format!("scan/view_{view}.tif"), &[6, 30], frame.to_vec());
    }
    for (name, change) in [("scan/flat_1.tif", 50.0), ("scan/flat_2.tif", -50.0)] {
        folder.write_array(name, &[6, 30], flat().iter().map(|count| count + change).collect());
    }
    folder.write("scan/._view_0.tif", "what macOS leaves");
    folder.write("angles.txt", (0..30).map(|view| format!("{}\r\n", 6 * view)).collect::<String>());
    let solution = folder.solve(1, "output.export=['out.tif','out.nii.gz']").solution();
    assert!(relative_error(&solution, &expected()) < 1e-4);
    assert_eq!((read(&folder.path("out.tif")), read(&folder.path("out.nii.gz"))), (solution.clone(), solution));
    assert!(folder.succeed(1, "init ct scan").stdout.contains("flats = \"scan/flat*\""));

    folder.write_array("scan/view_7.tif", &[6, 30], flat());
    folder.refuse(1, "run job.toml", &["contents of problem.data"]);
    folder.refuse(1, "check job.toml problem.flats=white_*", &["no TIFF files"]);
    folder.write_array("scan/view_7.tif", &[3, 60], flat());
    folder.refuse(1, "check job.toml", &["view_7.tif", "[3, 60]"]);
}

#[test]
fn nxtomo_is_read_by_its_keys_and_units() {
    let folder = Folder::with_job(&format!("{FBP}data = 'scan.nxs'"));
    let file = hdf5::File::create(folder.path("scan.nxs")).unwrap();
    let (detector, sample) =
        (file.create_group("tomo/instrument/detector").unwrap(), file.create_group("tomo/sample").unwrap());
    let frames = [vec![100.0; FRAME], flat(), counts(), vec![1.0; FRAME], flat()].concat();
    h5::write(&detector, "data", &[34, 6, 30], &frames).unwrap();
    h5::write(&detector, "image_key", &[34], &[&[2, 1][..], &[0; 30], &[3, 1]].concat()).unwrap();
    h5::set_text(&h5::write(&detector, "x_pixel_size", &[1], &[500.0]).unwrap(), "units", "um").unwrap();
    let radians: Vec<_> = (-2..32).map(|view| f64::from(6 * view).to_radians()).collect();
    h5::set_text(&h5::write(&sample, "rotation_angle", &[34], &radians).unwrap(), "units", "rad").unwrap();
    sample.link_external("elsewhere.h5", "/temperature", "temperature").unwrap();
    drop((detector, sample, file));
    let per_pixel: Vec<_> = folder.solve(1, "").solution().iter().map(|per_mm| 0.5 * per_mm).collect();
    assert!(relative_error(&per_pixel, &expected()) < 1e-4);
}

#[test]
fn a_nikon_header_places_its_views() {
    // The axis is 3 to the side, which is 6 on the detector, and the detector is 1.8 the same way.
    let scan = Scan { step_deg: -5.0, axis_offset: 3.0, centre: 24.5 + 4.2 / 1.8, detector_tilt_deg: 1.5, ..CONE };
    let header = "[XTekCT]\nName=part\nInputSeparator=_\nInputFolderName=\nSrcToObject=150\nSrcToDetector=300\n\
        DetectorPixelsX=50\nDetectorPixelsY=44\nDetectorPixelSizeX=1.8\nDetectorPixelSizeY=1.8\nDetectorOffsetX=1.8\n\
        ObjectOffsetX=3\nObjectRoll=1.5\nWhiteLevel=60000.0\nProjections=72\nInitialAngle=0\nAngularStep=5\n";
    let folder = Folder::with_job(
        "solution = { shape = [40, 40, 40], spacing = 1.0 }\nproblem = { kind = 'ct', data = 'part.xtekct' }",
    );
    folder.write("part.xtekct", format!("\u{feff}{}", header.replace('\n', " \r\n")));
    folder.refuse(1, "check job.toml", &["72 views", "0 files"]);
    for (view, frame) in scan.line_integrals().chunks(44 * 50).enumerate() {
        let counts = frame.iter().map(|line| 60000.0 * (-0.05 * line).exp()).collect();
        folder.write_array(&format!("part_{:04}.tif", view + 1), &[44, 50], counts);
    }
    folder.write_array("part_shading.tif", &[2, 2], vec![0.0; 4]);
    let solution: Vec<_> = folder.solve(1, "solver.method=fbp").solution().iter().map(|value| value / 0.05).collect();
    assert!(relative_error(&solution, &scan.truth()) < 0.1);
    folder.write("part.xtekct", header.replace("=300", "=300,5"));
    folder.refuse(1, "check job.toml", &["SrcToDetector=300,5"]);
}
