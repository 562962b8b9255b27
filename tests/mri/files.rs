//! Reading and writing scans.

use num_complex::Complex32;
use resolvent::formats::h5;

use crate::support::{Folder, data, rank_counts, relative_error};
use crate::{fixture, moduli, random, read};

fn job(file: &str) -> Folder {
    Folder::with_job(&format!(
        "problem = {{ kind = 'mri', data = '{}' }}\nstop = {{ passes = 60, tolerance = 0 }}",
        fixture(file)
    ))
}

#[test]
fn a_generated_ismrmrd_file_gives_its_own_phantom() {
    let (folder, file) = (job("generated.h5"), fixture("generated.h5"));
    let (phantom, keys) =
        (read(&file, Some("dataset/phantom")), format!("problem.coil_maps={file}:/dataset/csm solver.method=cgls"));
    let result = folder.solve(1, &keys);
    assert_eq!(result.array("solution").shape(), [2, 32, 32]);
    assert!(relative_error(&result.solution(), &phantom.repeat(2)) < 0.02);
    drop(result);
    assert!(
        relative_error(&folder.solve(1, &format!("{keys} problem.merge=[\"repetition\"]")).solution(), &phantom) < 0.01
    );
    assert!(
        relative_error(&folder.solve(1, &format!("{keys} problem.select.repetition=1")).solution(), &phantom) < 0.02
    );
}

#[test]
fn averages_reversed_readouts_discards_and_partial_fourier_land_in_place() {
    let (folder, keys) = (job("generated.h5"), "solver.method=zero-filled problem.whiten=false");
    folder.write_array("mask.npy", &[32, 1], (0..32).map(|line| f64::from(line >= 4)).collect());
    let plain = folder.solve(1, &format!("{keys} problem.mask=mask.npy")).solution();
    assert!(relative_error(&job("scanner.h5").solve(1, keys).solution(), &plain) < 1e-5);
}

#[test]
fn frames_are_independent_under_either_split() {
    let (folder, keys) =
        (job("generated.h5"), r#"regulariser=[{kind="tv",weight=0.01},{kind="wavelet",weight=0.01}] stop.passes=300"#);
    let both = folder.solve(1, keys).solution();
    for split in ["slab", "data"].iter().filter(|_| !rank_counts(&[2]).is_empty()) {
        assert!(relative_error(&folder.solve(2, &format!("{keys} parallel.split={split}")).solution(), &both) < 1e-3);
    }
    let keys = format!("{keys} problem.coil_maps={}:/dataset/csm stop.passes=2000", fixture("generated.h5"));
    let both = folder.solve(1, &keys).solution();
    assert!(
        relative_error(&folder.solve(1, &format!("{keys} problem.select.repetition=1")).solution(), &both[2048..])
            < 1e-3
    );
}

#[test]
fn whitening_undoes_a_mixing_of_the_coils() {
    let folder = Folder::with_job(
        "problem = { kind = 'mri', data = 'k.npy', coil_maps = 'maps.npy', noise = 'noise.npy' }\nsolver.method = 'cgls'\nstop.tolerance = 1e-6",
    );
    let solve = |leak: f64| {
        let arrays = [
            ("k.npy", read(fixture("kspace.cfl"), None)),
            ("maps.npy", read(fixture("maps.cfl"), None)),
            ("noise.npy", random(8 * 480, 0)),
        ];
        for (name, mut values) in arrays {
            (0..960).for_each(|i| values[i] += leak * values[960 + i]);
            folder.write_array(name, &[4, 24, 20], values);
        }
        [true, false].map(|whiten| folder.solve(1, &format!("problem.whiten={whiten}")).solution())
    };
    let (plain, mixed) = (solve(0.0), solve(3.0));
    assert!(relative_error(&mixed[0], &plain[0]) < 1e-3 && relative_error(&mixed[1], &plain[1]) > 1e-2);
}

#[test]
fn fastmri_slices_are_cropped_and_cfl_is_written() {
    let folder = job("kspace.cfl");
    let whole = moduli(&folder.solve(1, "solver.method=zero-filled output.export=[\"x.cfl\"]").solution());
    assert_eq!(moduli(&read(folder.path("x.cfl"), None)), whole);
    let file = hdf5::File::create(folder.path("knee.h5")).unwrap();
    let kspace: Vec<_> = read(fixture("kspace.cfl"), None)
        .chunks(2)
        .map(|pair| Complex32::new(pair[0] as f32, pair[1] as f32))
        .collect();
    h5::write(&file, "kspace", &[3, 4, 24, 20], &kspace.repeat(3)).unwrap();
    let space = |x: usize| {
        format!(
            "<matrixSize><x>{x}</x><y>20</y><z>1</z></matrixSize><fieldOfView_mm><x>{x}</x><y>20</y><z>3</z></fieldOfView_mm>"
        )
    };
    let xml = format!(
        "<encoding><encodedSpace>{}</encodedSpace><reconSpace>{}</reconSpace></encoding>",
        space(24),
        space(12)
    );
    h5::write_texts(&file, "ismrmrd_header", &[xml]).unwrap();
    drop(file);
    let cropped = moduli(&folder.solve(1, "solver.method=zero-filled problem.data=knee.h5").solution());
    assert!(relative_error(&cropped, &whole[6 * 20..18 * 20].repeat(3)) < 1e-6);
}

#[test]
fn calibration_lines_of_another_writer_serve_espirit() {
    let Some(file) = data("mri/grappa2_1rep.h5") else { return };
    let folder = Folder::with_job(&format!("problem = {{ kind = 'mri', data = {file:?} }}\nstop.passes = 10"));
    assert_eq!(folder.solve(1, "").values("preview/mask").iter().sum::<f64>(), 142.0 * 256.0);
}

#[test]
fn bad_input_is_refused_by_name() {
    let folder = job("kspace.cfl");
    folder.write_array("real.npy", &[2, 8, 8], random(128, 0));
    folder.write_array("zero.npy", &[2, 8, 8], vec![0.0; 256]);
    folder.write("huge.hdr", "\u{feff}# Dimensions \r\n99999 99999 99999 8\r\n");
    folder.write("huge.cfl", "");
    for (keys, phrase) in [
        ("", "fully sampled block"),
        ("problem.data=real.npy", "complex"),
        ("problem.data=zero.npy", "all zeros"),
        ("problem.data=huge.cfl", "past the limit"),
        ("problem.coil_maps=zero.npy", "must hold 4 maps"),
        ("problem.virtual_coils=9", "from 1 to 4"),
        ("problem.noise=zero.npy", "with 4 coils"),
        ("problem.radial={spokes=3,samples=8}", "points"),
        ("problem.undersample.acceleration=4", "calibration"),
        ("problem.nufft_tolerance=1e-9", "single precision"),
        ("parallel.split=slab", "several slices"),
    ] {
        folder.refuse(1, &format!("run job.toml {keys}"), &[phrase]);
    }
    for &ranks in rank_counts(&[2]) {
        folder.refuse(ranks, "run job.toml problem.coil_maps=zero.npy", &["must hold 4 maps"]);
    }
}
