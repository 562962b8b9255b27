//! The ways in which a config can write an array.

use resolvent::config::Config;
use resolvent::formats::{ArraySpec, h5};

use crate::support::Folder;

fn read(folder: &Folder, spec: &str) -> resolvent::Result<(Vec<usize>, Vec<f64>)> {
    let config = Config::parse(&format!("array = {spec}"), &folder.path("job.toml"), &[])?;
    let array = config.read::<ArraySpec>("array")?.open(&config, "array")?;
    Ok((array.shape().to_vec(), array.read_all()?))
}

fn npy(descriptor: &str, is_fortran: bool, shape: &str, body: &[u8]) -> Vec<u8> {
    let header = format!(
        "{{'descr': '{descriptor}', 'fortran_order': {}, 'shape': {shape}, }}",
        if is_fortran { "True" } else { "False" }
    );
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), body].concat()
}

#[test]
fn every_form_gives_the_same_table() {
    let folder = Folder::default();
    let by_columns: Vec<_> = [1i16, 4, 2, 5, 3, 6].iter().flat_map(|value| value.to_be_bytes()).collect();
    folder.write("fortran.npy", npy(">i2", true, "(2, 3)", &by_columns));
    folder.write("größe 1.raw", by_columns);
    folder.write("table.txt", "\u{feff}a title\r\n1, 2, 3  # first\r\n\r\n4\t5\t6 \r\n");
    folder.write_array("wide.npy", &[3, 5], [0, 0, 0, 0, 0, 6, 0, 4, 0, 2, 12, 0, 10, 0, 8].map(f64::from).to_vec());
    h5::write(&hdf5::File::create(folder.path("x.h5")).unwrap(), "group/name", &[2, 3], &[1u8, 2, 3, 4, 5, 6]).unwrap();
    let forms = [
        "[[1, 2, 3], [4, 5, 6.0]]",
        "'fortran.npy'",
        "'table.txt'",
        "'x.h5'",
        "'x.h5:/group/name'",
        "{ file = 'größe 1.raw', shape = [3, 2], dtype = '>i2', transpose = true }",
        "{ file = 'wide.npy', slice = '-2:, ::-2', scale = 0.5 }",
    ];
    for form in forms {
        assert_eq!(read(&folder, form).unwrap(), (vec![2, 3], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), "{form}");
    }
    for form in ["{ start = 1, step = 2, count = 3 }", "{ first = 1, last = 5, count = 3 }"] {
        assert_eq!(read(&folder, form).unwrap().1, [1.0, 3.0, 5.0]);
    }
}

#[test]
fn what_is_ambiguous_or_damaged_is_refused() {
    let folder = Folder::default();
    folder.write("short.npy", npy("<f4", false, "(1000000, 1000000)", &[0; 8]));
    folder.write("commas.txt", "0,5;1,5\n");
    folder.write("ragged.txt", "1 2\n3\n");
    folder.write("typo.txt", "1\n2o\n");
    let cases = [
        ("'short.npy'", "needs 4000000000128"),
        ("'commas.txt'", "decimal comma"),
        ("'ragged.txt'", "line 2"),
        ("'typo.txt'", "`2o` on line 2"),
        ("[[1, 2], [3]]", "differ in length"),
        ("{ start = 1, last = 2, count = 3 }", "write a range as"),
        ("{ file = 'typo.txt', shape = [4], dtype = '<f4' }", "has 5 bytes"),
        ("{ file = 'typo.txt', shape = [5], dtype = 'u1', slice = '2:9' }", "reaches outside"),
    ];
    for (form, phrase) in cases {
        let message = read(&folder, form).unwrap_err().to_string();
        assert!(message.contains(phrase), "{form}: {message}");
    }
}
