//! Files that other programs wrote, and files that Resolvent writes.

use resolvent::formats;

use crate::support::{self, Folder};
use crate::{fixture, read};

fn ramp(region: &[std::ops::Range<usize>; 3]) -> Vec<f64> {
    let [slices, rows, columns] = region.clone();
    let starts = slices.flat_map(|z| rows.clone().map(move |y| 1000 * z + 30 * y));
    starts.flat_map(|start| columns.clone().map(move |x| (start + x) as f64)).collect()
}

const FILES: [(&str, Option<&str>); 12] = [
    ("big_endian.tif", None),
    ("tiled.tif", None),
    ("predicted.tif", None),
    ("bigtiff.tif", None),
    ("imagej.tif", None),
    ("scaled.nii.gz", None),
    ("two.nii", None),
    ("packed.mha", None),
    ("apart.mhd", None),
    ("v6.mat", None),
    ("v7.mat", Some("scan.inner.ramp")),
    ("v73.mat", Some("scan.inner.ramp")),
];

#[test]
fn other_programs_files_are_read_whole_and_in_boxes() {
    for (name, inner) in FILES {
        let array = formats::open(&fixture(name), inner).unwrap();
        assert_eq!(array.shape(), [2, 18, 20], "{name}");
        for region in [[1..2, 6..17, 3..19], [0..2, 0..18, 0..20], [0..1, 17..18, 19..20]] {
            assert_eq!(array.read::<f64>(&region).unwrap(), ramp(&region), "{name}");
        }
        let has_spacing = name.contains(".nii") || name.contains(".mh");
        assert_eq!(array.spacing, has_spacing.then(|| vec![3.0, 2.0, 0.5]), "{name}");
        assert_eq!(array.white, (name.ends_with(".tif") && name != "bigtiff.tif").then_some(65535.0), "{name}");
    }
    let complex = formats::open(&fixture("v7.mat"), Some("scan.inner.z")).unwrap();
    assert_eq!(complex.read_all::<f64>().unwrap(), [1.0, 2.0, 0.0, 3.0]);
    assert!(formats::open(&fixture("v7.mat"), None).err().unwrap().message.contains("n, scan.inner.ramp"));
}

#[test]
fn damaged_files_give_errors_and_no_panics() {
    let folder = Folder::default();
    for (name, inner) in FILES.into_iter().filter(|file| !["v73.mat", "apart.mhd"].contains(&file.0)) {
        let bytes = std::fs::read(fixture(name)).unwrap();
        let attempt = |bytes: &[u8]| {
            folder.write(name, bytes);
            let array = formats::open(&folder.path(name), inner)?;
            array.read_raw::<f32>(&array.shape().iter().map(|&len| 0..len.min(20)).collect::<Vec<_>>())
        };
        assert!(attempt(&bytes[..bytes.len() / 3]).is_err(), "{name}");
        for (place, value) in (0..bytes.len().min(400)).flat_map(|place| [(place, 0), (place, 0xf7)]) {
            let mut damaged = bytes.clone();
            damaged[place] = value;
            drop(attempt(&damaged));
        }
    }
}

#[test]
fn written_files_read_back() {
    let (folder, values) = (Folder::default(), ramp(&[0..2, 0..18, 0..20]));
    for name in ["a.tif", "a.nii", "a.nii.gz"] {
        for shape in [&[2, 18, 20][..], &[36, 20]] {
            folder.write_array(name, shape, values.clone());
            assert_eq!(formats::open(&folder.path(name), None).unwrap().shape(), shape);
            assert_eq!(read(&folder.path(name)), values, "{name}");
        }
    }
    folder.write_array("complex.nii.gz", &[2, 18, 10], values.clone());
    assert_eq!(read(&folder.path("complex.nii.gz")), values);
    folder.write_array("complex.tif", &[1, 1], vec![3.0, 4.0]);
    assert_eq!(read(&folder.path("complex.tif")), [5.0]);
}

#[test]
fn a_metaimage_header_may_come_from_any_editor() {
    let (folder, header) = (Folder::default(), std::fs::read_to_string(fixture("apart.mhd")).unwrap());
    std::fs::copy(fixture("apart.raw"), folder.path("apart.raw")).unwrap();
    folder.write("apart.mhd", format!("\u{feff}{}\r\n", header.replace('\n', " \r\n")));
    assert_eq!(read(&folder.path("apart.mhd")), ramp(&[0..2, 0..18, 0..20]));
}

#[test]
fn the_head_volume_is_read() {
    let Some(path) = support::data("ct/head.mha") else { return };
    let array = formats::open(&path, None).unwrap();
    assert_eq!((array.shape(), array.spacing.as_ref().unwrap()[0]), (&[93, 64, 64][..], 1.5));
    let bytes = std::fs::read(path).unwrap();
    let stored =
        bytes[bytes.len() - 2 * 93 * 64 * 64..].chunks(2).map(|pair| f64::from(pair[0]) + 256.0 * f64::from(pair[1]));
    assert_eq!(array.read_all::<f64>().unwrap(), stored.collect::<Vec<_>>());
}
