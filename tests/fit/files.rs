//! The formats of data for fitting.

use std::io::Write;

use resolvent::formats::{self, conll, libsvm, sparse, table};

use crate::regression::HOUSES;
use crate::support::{Folder, relative_error};
use crate::{answer, text, with_fixtures};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_refused<V>(outcome: resolvent::Result<V>, phrase: &str) {
    let message = outcome.err().unwrap_or_else(|| panic!("no error about `{phrase}`")).message;
    assert!(message.contains(phrase), "`{message}` does not mention `{phrase}`");
}

#[test]
fn a_csv_as_people_save_it_gives_the_same_bits() {
    let folder = with_fixtures(HOUSES);
    let (clean, expected) = (text(&folder, "houses.csv"), folder.solve(1, "").solution());
    let each_line = |change: &dyn Fn(usize, &str) -> String| {
        clean.lines().enumerate().map(|(i, line)| change(i, line) + "\n").collect::<String>()
    };
    let variants: [Vec<u8>; 11] = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        format!("sep=;\n{}", clean.replace(',', ";").replace('.', ",")).into(),
        format!("House sales, 2024\n\n{clean}\n\n").into(),
        format!("House sales,,,,,,\n,,,,,,\n{clean},,,,,,\n").into(),
        clean.replace(',', "\t").into(),
        clean.replace(',', " , ").replace('\n', "\r").into(),
        each_line(&|_, line| format!("\"{}\",", line.replace(',', "\",\""))).into(),
        each_line(&|i, line| format!("{},{line}", if i == 0 { String::new() } else { i.to_string() })).into(),
        each_line(&|i, line| format!("{line}{}", if i % 7 == 0 { "\n" } else { "" })).into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip(clean.as_bytes()),
    ];
    for (variant, bytes) in variants.iter().enumerate() {
        folder.write("houses.csv", bytes);
        assert_eq!(folder.solve(1, "").solution(), expected, "variant {variant}");
    }
}

#[test]
fn a_bad_csv_names_the_line() {
    let numbers = |text: &str| {
        let table = table::parse(text, None)?;
        (0..table.rows() * table.names.len())
            .map(|i| table.number(i / table.names.len(), i % table.names.len()))
            .collect::<Result<Vec<_>, _>>()
    };
    assert_eq!(numbers("1,2\n3,4\n").unwrap(), [1.0, 2.0, 3.0, 4.0]);
    for (text, phrase) in [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n\n\n3,NA\n5,6\n7,8\n", "`NA` on line 5"),
        ("NA,2\n3,4\n5,6\n", "`NA` on line 1"),
        ("a,b\n1,\n3,4\n5,6\n", "line 2 has no value in column `b`"),
        ("a,b\n1,2,5\n3,4\n5,6\n", "line 2 has 3 cells"),
        ("a;b\n1,234;2\n3,456;4\n", "thousands"),
        ("a,b\nm,kg\n1,2\n3,4\n", "line 2 lies between the header"),
        ("a,b,c\n-,,\n1,2,3\n3,4,5\n", "line 2 lies between the header"),
        ("a,a\n1,2\n", "two columns"),
    ] {
        assert_refused(numbers(text), phrase);
    }
}

#[test]
fn every_spelling_of_labels_and_format_of_rows_gives_one_fit() {
    let folder = Folder::with_job("problem.kind = 'regression'\nloss.kind = 'logistic'");
    let rows = [([1, 0, 2], 0), ([0, 3, 1], 1), ([2, 2, 0], 1), ([1, 1, 1], 0), ([0, 0, 4], 0)];
    let lines = |labels: [&str; 2], first: usize| -> String {
        let pairs = |row: &[u8; 3]| {
            (0..3).filter(|&j| row[j] > 0).map(|j| format!(" {}:{}", j + first, row[j])).collect::<String>()
        };
        rows.iter().map(|(row, class)| format!("{}{} # note\r\n", labels[*class], pairs(row))).collect()
    };
    folder.write("signs", lines(["-1", "+1"], 1));
    folder.write("bits.txt.gz", gzip(lines(["0", "1.0"], 0).as_bytes()));
    folder.write("words.svm", lines(["ham", "spam"], 1));
    folder.write(
        "rows-ubyte.gz",
        gzip(&[&[0, 0, 8, 2, 0, 0, 0, 5, 0, 0, 0, 3][..], rows.map(|row| row.0).as_flattened()].concat()),
    );
    folder.write("labels-ubyte", [0, 0, 8, 1, 0, 0, 0, 5, 0, 1, 1, 0, 0]);
    folder.write("labels.txt", "no\nyes\nyes\nno\nno\n");
    let expected = folder.solve(1, "problem.data=signs").solution();
    assert!(expected.len() == 4 && expected[1] > 0.0 && expected[2] < 0.0);
    for data in [
        "bits.txt.gz",
        "words.svm",
        "rows-ubyte.gz problem.labels=labels-ubyte",
        "rows-ubyte.gz problem.labels=labels.txt",
    ] {
        assert_eq!(folder.solve(1, &format!("problem.data={data}")).solution(), expected, "{data}");
    }
    folder.refuse(1, "check job.toml problem.data=signs problem.test=words.svm", &["`ham`", "fitted classes"]);
    folder.refuse(1, "check job.toml problem.data=signs problem.test=bits.txt.gz", &["index 0"]);
}

#[test]
fn scipys_matrices_give_numpys_solution() {
    let folder = with_fixtures("problem = { kind = 'regression', intercept = false, labels = [0, 1, 2, 3, 4, 5, 6] }");
    for data in [
        "csr.npz",
        "csc.npz",
        "coo.npz",
        "coordinate.mtx",
        "array.mtx",
        "matrices.h5:/csr",
        "matrices.h5:/csc",
        "matrices.h5:/dense",
    ] {
        assert!(
            relative_error(&folder.solve(1, &format!("problem.data={data}")).solution(), &answer::<Vec<f64>>("matrix"))
                < 1e-6,
            "{data}"
        );
    }
    folder.refuse(1, "check job.toml problem.data=matrices.h5", &["say which matrix"]);
}

#[test]
fn matrix_market_symmetries_are_unfolded() {
    for (text, expected) in [
        ("coordinate pattern symmetric\n2 2 2\n1 1\n2 1", [1.0, 1.0, 1.0, 0.0]),
        ("array real symmetric\n2 2\n1\n2\n3", [1.0, 2.0, 2.0, 3.0]),
        ("array integer skew-symmetric\n2 2\n5", [0.0, -5.0, 5.0, 0.0]),
    ] {
        let (matrix, mut dense) =
            (sparse::parse_matrix_market(&format!("%%MatrixMarket matrix {text}")).unwrap(), [0.0; 4]);
        (0..2).for_each(|row| matrix.row(row).for_each(|(column, value)| dense[2 * row + column] += value));
        assert_eq!(dense, expected);
    }
}

#[test]
fn damaged_files_are_refused_before_allocating() {
    let market = |text: &str| sparse::parse_matrix_market(&format!("%%MatrixMarket matrix {text}"));
    assert_refused(market("coordinate real general\n2 2 99999999999\n1 1 1"), "promises");
    assert_refused(market("coordinate real general\n200000000 2 1\n1 1 1"), "absurd");
    assert_refused(market("coordinate real general\n2 2 1\n0 1 1"), "line 3");
    assert_refused(market("coordinate complex general\n2 2 0"), "must be real");
    assert_refused(libsvm::parse("1 1:2\n1 99999999999:1"), "past the limit");
    assert_refused(libsvm::parse("1 1:2\n1 2:x"), "`2:x` on line 2");
    assert_refused(libsvm::parse("1 1:2 1:3"), "twice");
    assert_refused(conll::parse("a B O\n\nb O\n"), "line 3");
    let folder = Folder::default();
    for (bytes, phrase) in [
        (&[0, 0, 8, 2, 0, 9, 0, 0, 0, 9, 0, 0, 1][..], "needs"),
        (&[0, 0, 8, 3, 0], "header"),
        (&[0x1f, 0x8b, 8], "cannot read"),
    ] {
        folder.write("x-ubyte", bytes);
        assert_refused(formats::open(&folder.path("x-ubyte"), None), phrase);
    }
    assert_refused(sparse::read_npz(&folder.path("x-ubyte")), "cannot read");
}
