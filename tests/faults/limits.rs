//! A file or a config that claims an absurd size is refused in words, by a process that has little memory.

use crate::formats::FORMATS;
use crate::shipped;
use crate::support::{Folder, Ran};

#[track_caller]
fn refused_within_a_gigabyte(folder: &Folder, arguments: &str, phrase: &str) {
    let ran = Ran::of(&mut folder.command_after("ulimit -v 1000000", 1, &format!("{arguments} parallel.threads=1")));
    assert!(ran.status == 2 && ran.stderr.contains(phrase), "`{arguments}`: {ran:?}");
}

/// Writes a format's sample, with the first `from` in it changed.
fn altered(folder: &Folder, name: &str, from: &[u8], to: &[u8]) {
    (FORMATS.iter().find(|format| format.name == name).unwrap().make)(&folder.path(name), 7);
    let mut bytes = std::fs::read(folder.path(name)).unwrap();
    let start = bytes.windows(from.len()).position(|window| window == from).expect(name);
    bytes.splice(start..start + from.len(), to.iter().copied());
    folder.write(name, bytes);
}

/// A TIFF tag of one 32-bit number.
fn tag(code: u16, value: u32) -> Vec<u8> {
    [&code.to_le_bytes()[..], &[4, 0, 1, 0, 0, 0], &value.to_le_bytes()].concat()
}

#[test]
fn absurd_arrays_are_refused() {
    let folder = Folder::with_job("problem.kind = 'denoise'");
    let refused =
        |name: &str, phrase| refused_within_a_gigabyte(&folder, &format!("run job.toml problem.data={name}"), phrase);
    let cases: [(&str, &[u8], &[u8], &str); 10] = [
        ("a.npy", b"(7, 6, ), }        ", b"(70000, 600000, ),}", "needs 336000000"),
        ("a.npy", b"\x01\0", b"\x02\0\xff\xff\xff\xf0", "past the limit of 10000"),
        ("a.npy", b"(7, 6, ), }                   ", b"[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "not plain numbers"),
        ("a.nii", b"\x06\0\x07\0", b"\xff\x7f\xff\x7f", "needs 4294705508"),
        ("a-ubyte", b"\0\0\0\x07", b"\xff\xff\xff\xff", "needs 103079215092"),
        ("a.mat", b"\x07\0\0\0\x06\0\0\0", b"\xff\xff\xff\x7f\x06\0\0\0", "does not fill its shape"),
        ("a.mha", b"6 7", b"600000 700000", "does not fill the shape"),
        ("a.mhd", b"6 7", b"60000000 70000000", "past the limit of 2^42"),
        ("a.hv", b"[1] := 6", b"[1] := 6e9", "from 1 to 16384"),
        ("a.hdr", b"6 7", b"600000 700000", "needs 3360000000000"),
    ];
    for (name, from, to, phrase) in cases {
        altered(&folder, name, from, to);
        refused(name, phrase);
    }
    for name in ["a.tif", "lzw.tif"] {
        altered(&folder, name, &tag(256, 6), &tag(256, 100_000_000));
        refused(name, "cannot hold");
    }

    let mut encoder = png::Encoder::new(std::fs::File::create(folder.path("a.png")).unwrap(), 32000, 32000);
    encoder.set_depth(png::BitDepth::Sixteen);
    encoder.write_header().unwrap().write_chunk(png::chunk::IDAT, &[0x78, 0x9c, 3, 0, 0, 0, 0, 1]).unwrap();
    refused("a.png", "cannot hold");

    let file = hdf5::File::create(folder.path("a.h5")).unwrap();
    file.new_dataset::<f32>().chunk([100, 100]).shape([100_000, 100_000]).create("data").unwrap();
    drop(file);
    refused("a.h5", "cannot hold");
}

#[test]
fn absurd_sparse_matrices_are_refused() {
    let folder = Folder::with_job("problem.kind = 'regression'");
    altered(&folder, "a.svm", b"11:6", b"200000000:6");
    altered(&folder, "a.mtx", b"7 6 42", b"200000000 6 42");
    for name in ["a.svm", "a.mtx"] {
        refused_within_a_gigabyte(&folder, &format!("run job.toml problem.data={name}"), "absurd for 42 entries");
    }
}

#[test]
fn a_scan_that_is_named_as_the_config_is_not_read_whole() {
    let folder = Folder::default();
    std::fs::File::create(folder.path("scan.h5")).unwrap().set_len(1 << 32).unwrap();
    refused_within_a_gigabyte(&folder, "run scan.h5", "past the limit of 16 MiB");
}

#[test]
#[cfg(target_os = "linux")]
fn a_solution_that_cannot_fit_is_refused() {
    for (name, shape) in
        [("ct", "30000,30000"), ("denoise", "200000,200000"), ("mri", "8000,8000"), ("pet", "4000,4000,4000")]
    {
        let folder = shipped(name);
        refused_within_a_gigabyte(&folder, &format!("run job.toml solution.shape=[{shape}]"), "which has 1.0 GB");
        assert_eq!(folder.file_names(), ["job.toml"]);
    }
}
