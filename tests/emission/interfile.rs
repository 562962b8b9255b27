//! Headers that are understood, headers that are refused, and files that are written.

use resolvent::formats::interfile::{Geometry, Header};

use crate::support::{Folder, data, relative_error};
use crate::{fixture, image, job, projections, simulate};

/// A folder with a fixture's header as `edited.hs`, after some replacements, and its samples.
fn edited(kind: &str, replacements: &[(&str, &str)]) -> Folder {
    let (folder, mut text) = (job(kind), std::fs::read_to_string(fixture(&format!("{kind}.hs"))).unwrap());
    for (old, new) in replacements {
        assert!(text.contains(old), "the header has no `{old}`");
        text = text.replace(old, new);
    }
    folder.write("edited.hs", text);
    std::fs::copy(fixture(&format!("{kind}.s")), folder.path(&format!("{kind}.s"))).unwrap();
    folder
}

#[test]
fn every_sample_header_is_understood_or_refused_by_key() {
    let Some(folder) = data("pet/headers") else { return };
    let expected: [(&str, Result<&[usize], &str>); 8] = [
        ("PET_Interfile_header.hs", Ok(&[32, 8, 35])),
        ("PET_TOF_Interfile_header_Signa_PETMR.hs", Ok(&[224, 27, 1981, 357])),
        ("SPECT_Interfile_header.hs", Ok(&[120, 64, 128])),
        ("SPECT_test_Interfile_header.hs", Ok(&[120, 47, 111])),
        ("Siemens_mMR_seg2.hs", Ok(&[252, 314, 344])),
        ("mMR_template_span11.hs", Ok(&[252, 837, 344])),
        ("Utahscat600k_ca_seg4.hs", Err("`Inner ring diameter (cm)` is missing")),
        ("mMR_sinogram.s.hdr", Err("`%compression` is on")),
    ];
    assert_eq!(folder.read_dir().unwrap().count(), expected.len());
    for (name, outcome) in expected {
        match (Geometry::read(&Header::read(&folder.join(name)).unwrap()), outcome) {
            (Ok(geometry), Ok(shape)) => assert_eq!(geometry.shape(), shape, "{name}"),
            (Err(error), Err(phrase)) => assert!(error.message.contains(phrase), "{name}: {error}"),
            (found, _) => panic!("{name}: {found:?}"),
        }
    }
    let Ok(Geometry::Pet(signa)) = Geometry::read(&Header::read(&folder.join(expected[1].0)).unwrap()) else {
        panic!()
    };
    assert!((signa.radius_mm - 320.3).abs() < 1e-9 && (signa.time_of_flight.unwrap().bin_ps - 89.0).abs() < 1e-3);
}

#[test]
fn what_would_be_misread_is_refused_by_key() {
    const END: &str = "!END OF INTERFILE";
    let added = [
        ("spect", "number of detector heads := 2"),
        ("spect", "number of energy windows := 3"),
        ("spect", "total number of images := 20"),
        ("spect", "X_offset := 1.5"),
        ("spect", "data compression := huffman"),
        ("pet", "number of gates := 8"),
        ("pet", "gantry tilt angle (degrees) := 5"),
        ("pet", "image scaling factor [1] := {1, 2}"),
        ("pet", "Number of rings := 6"),
    ];
    for (kind, line) in added {
        let key = line.split(" :=").next().unwrap().replace("X_", "x_");
        edited(kind, &[(END, &format!("{line}\n{END}"))]).refuse(
            1,
            "check job.toml problem.data=edited.hs",
            &["edited.hs", &key],
        );
    }
    let replaced = [
        ("pet", ":= Cylindrical", ":= BlocksOnCylindrical", "Scanner geometry"),
        ("pet", "{arc correction}", "{arc correction, attenuation}", "applied corrections"),
        ("pet", "number of time frames := 1", "number of time frames := 4", "number of time frames"),
        ("pet", "size [3] := 12", "size [3] := 99999999999", "matrix size [3]"),
        ("pet", "size [3] := 12", "size [3] := 6", "bytes more than"),
        ("pet", "size [3] := 12", "size [3] := 13", "needs"),
        ("pet", ":= 0.55", ":= 0,55", "cannot be read"),
        ("pet", "{ -4,-3,-1,2,4}", "{ -4,-3,-2,2,4}", "overlaps"),
        ("pet", "pet.s", "edited.hs", "template"),
        ("spect", "CCW", "sideways", "direction of rotation"),
        ("spect", "projections := 10", "projections := 5", "radii"),
        ("spect", "format := float", "format := ASCII", "number format"),
        ("spect", "!INTERFILE", "hello", "not an Interfile header"),
    ];
    for (kind, old, new, phrase) in replaced {
        edited(kind, &[(old, new)]).refuse(1, "check job.toml problem.data=edited.hs", &["problem.data", phrase]);
    }
}

#[test]
fn headers_as_editors_save_them_read_the_same() {
    let clean = Geometry::read(&Header::read(fixture("pet.hs").as_ref()).unwrap()).unwrap();
    let folder = edited(
        "pet",
        &[
            ("!INTERFILE", "\u{feff}!interfile"),
            ("{ 1,5,", "{ 1, \\\n 5,"),
            ("Number of rings", "NUMBER_OF  rings"),
            (" := 12", ":=12 ; views"),
            ("\n", " \t\r\n"),
        ],
    );
    assert_eq!(Geometry::read(&Header::read(&folder.path("edited.hs")).unwrap()).unwrap(), clean);
    assert_eq!(projections(folder.path("edited.hs")), projections(fixture("pet.hs")));
}

#[test]
fn scaled_big_endian_integers_by_sinogram_in_another_segment_order_read_the_same() {
    let folder = edited(
        "pet",
        &[
            ("LITTLEENDIAN", "BIGENDIAN\ndata offset in bytes[1] := 6\nimage scaling factor[1] := 0.5"),
            ("format := float", "format := signed integer"),
            ("pixel := 4", "pixel := 2"),
            ("[3] := view", "[2] := view"),
            ("[3] := 12", "[2] := 12"),
            ("[2] := axial", "[3] := axial"),
            ("[2] := { 1,5,9,5,1}", "[3] := {9,5,5,1,1}"),
            ("{ -4,-3,-1,2,4}", "{-1,-3,2,-4,4}"),
            ("{ -4,-2,1,3,4}", "{1,-2,3,-4,4}"),
        ],
    );
    let planes = [6..15, 1..6, 15..20, 0..1, 20..21].into_iter().flatten();
    let places = planes.flat_map(|plane| (0..12 * 30).map(move |i: i16| (i / 30 * 21 + plane) * 30 + i % 30));
    folder.write("pet.s", [0; 3].into_iter().chain(places).flat_map(i16::to_be_bytes).collect::<Vec<_>>());
    assert_eq!(
        projections(folder.path("edited.hs")),
        (0..12 * 21 * 30).map(|i| f64::from(i) / 2.0).collect::<Vec<_>>()
    );
}

#[test]
fn simulated_data_and_images_come_back_from_every_format() {
    let geometries = [
        ("pet", "problem.scanner={rings=4,detectors_per_ring=64,span=3,tof_bins=3,view_offset_deg=4}"),
        ("spect", "problem.camera={views=3,rows=9,bins=28,radius_mm=[99,120,140],direction=\"anticlockwise\"}"),
    ];
    for (kind, geometry) in geometries {
        let folder = job(kind);
        let truth = format!("simulate.truth={} problem.offset_mm=[0,0,0]", fixture("blobs.hv"));
        let counts = simulate(&folder, &format!("{geometry} {truth} output.export=[\"counts.hs\"]"));
        assert_eq!(projections(folder.path("counts.hs")), counts);
        let solve = |more: &str| folder.solve(1, &format!("solver.method=osem stop.passes=1 {more}")).solution();
        let grid = "solution.shape=[9,28,28] solution.spacing=6";
        assert!(
            relative_error(&solve(&format!("problem.data=counts.hs {grid}")), &solve("problem.data=job.data.h5"))
                < 1e-5
        );

        let shifted =
            solve("problem.data=job.data.h5 problem.offset_mm=[3,-2,1] output.export=[\"x.hv\",\"x.nii.gz\"]");
        assert_eq!((image(folder.path("x.hv")), image(folder.path("x.nii.gz"))), (shifted.clone(), shifted));
        let again = folder.solve(1, "problem.data=counts.hs solution.initial=x.hv solver.method=osem stop.passes=0");
        assert_eq!(again.setting("problem.offset_mm"), toml::Value::from(vec![3.0, -2.0, 1.0]));
        folder.write("init.toml", folder.succeed(1, &format!("init {kind} counts.hs")).stdout);
        folder.succeed(1, "run init.toml stop.passes=1");
    }
}

#[test]
fn inputs_that_do_not_belong_together_are_refused() {
    let (folder, data) = (job("pet"), format!("check job.toml problem.data={}", fixture("pet.hs")));
    let other = edited("pet", &[(":= 7\n", ":= 8\n")]);
    let (mu, blobs) = (fixture("mu.hv"), fixture("blobs.hv"));
    let cases = [
        (format!("problem.multiplicative=1 problem.attenuation={mu}"), "cannot be mixed"),
        ("problem.multiplicative=1 problem.efficiency=1".into(), "cannot be mixed"),
        (format!("problem.background={}", other.path("edited.hs").display()), "another geometry"),
        ("problem.scanner.rings=3".into(), "another geometry"),
        ("problem.additive=-1".into(), "not negative"),
        ("problem.kind=spect".into(), "describes pet data"),
        (format!("problem.attenuation={{file=\"{mu}\",scale=1000}}"), "1/cm"),
        (format!("solution.initial={blobs} problem.attenuation={{file=\"{mu}\",slice=\"1:2\"}}"), "uncorrected"),
        (format!("solution.initial={blobs} solution.spacing=5"), "the solution has"),
        ("solution.shape=[28,28]".into(), "one slice"),
        ("solution.shape=[9,99999,99999]".into(), "limit"),
        ("parallel.split=slab".into(), "share their views"),
        ("solver.method=osem solution.lower=-1".into(), "solution.lower"),
    ];
    for (overrides, phrase) in cases {
        folder.refuse(1, &format!("{data} {overrides}"), &[phrase]);
    }
    for &ranks in crate::support::rank_counts(&[2]) {
        let values: Vec<_> = (0..7560).map(|i| if i == 700 { f64::NAN } else { 1.0 }).collect();
        resolvent::formats::h5::write(&hdf5::File::create(folder.path("m.h5")).unwrap(), "m", &[12, 21, 30], &values)
            .unwrap();
        folder.refuse(
            ranks,
            &format!("run job.toml problem.data={} problem.efficiency=m.h5", fixture("pet.hs")),
            &["NaN"],
        );
    }
}

#[test]
fn a_key_that_is_numbered_for_the_only_head_is_read() {
    let folder = Folder::default();
    let text = std::fs::read_to_string(fixture("spect.hs")).unwrap();
    let kept = text.lines().filter(|line| !line.contains("direction of rotation") && !line.contains("END OF"));
    folder.write("edited.hs", kept.collect::<Vec<_>>().join("\n") + "\ndirection of rotation [1] := CCW");
    let geometry = Geometry::read(&Header::read(&folder.path("edited.hs")).unwrap());
    assert!(matches!(geometry, Ok(Geometry::Spect(camera)) if !camera.clockwise));
}

#[test]
fn an_image_keeps_its_voxel_size_in_any_format_and_no_export_replaces_its_samples() {
    let folder = job("pet");
    let run = format!("run job.toml --restart problem.data={} solver.method=osem stop.passes=1", fixture("pet.hs"));
    folder.succeed(1, &format!("{run} solution.spacing=7 output.file=first.h5 output.export=['x.nii','x.hv']"));
    assert_eq!(std::fs::read(folder.path("x.nii")).unwrap()[123], 2, "xyzt_units is NIFTI_UNITS_MM");
    for image in ["x.nii", "first.h5"] {
        folder.succeed(1, &format!("{run} solution.initial={image}"));
        assert_eq!(folder.open("job.result.h5").setting("solution.spacing")[2].as_float(), Some(7.0), "{image}");
    }
    let xs = |initial: &str| {
        folder.succeed(1, &format!("{run} solution.initial={initial}"));
        folder.open("job.result.h5").values("x")
    };
    assert_eq!(xs("{file='x.hv',slice=':,:,3:12'}"), xs("x.hv")[3..12], "a cropped image stays where it was");
    std::fs::rename(folder.path("x.hv"), folder.path("renamed.hv")).unwrap();
    folder.refuse(1, &format!("{run} solution.initial=renamed.hv output.export=['x.hv']"), &["x.v is an input"]);
}
