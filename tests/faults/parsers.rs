//! Seeded properties of every parser. `PROPTEST_CASES` sets the cases for each, and `make fuzz` goes further.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use resolvent::config::Config;
use resolvent::formats::segy;
use resolvent::parallel::Comm;

use crate::allocations::peak;
use crate::formats::{Contents, FORMATS, WIDTH};
use crate::support::Folder;

/// What a file of a few kilobytes may cost, however it is damaged.
const MOST_BYTES: usize = 64 << 20;
/// The TIFF library reads a file's first tags before it can be given limits, under this one of its own.
const TIFF_TAG_BYTES: usize = 256 << 20;

#[track_caller]
fn for_all<S: Strategy>(name: &str, cases: u32, strategy: S, property: impl Fn(S::Value) -> Result<(), TestCaseError>) {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    TestRunner::new(config).run(&strategy, property).unwrap_or_else(|failure| panic!("{name}: {failure}"));
}

#[test]
fn a_sample_of_any_size_reads_back_as_it_was_made() {
    for format in
        FORMATS.iter().filter(|format| matches!(format.contents, Contents::CountingText | Contents::CountingBytes))
    {
        let folder = Folder::default();
        let path = folder.path(format.name);
        for_all(format.name, 12, 1..60usize, |rows| {
            (format.make)(&path, rows);
            prop_assert_eq!((format.read)(&path)?, (1..=rows * WIDTH).map(|value| value as f64).collect::<Vec<_>>());
            Ok(())
        });
    }
}

#[test]
fn line_ends_marks_and_trailing_blanks_change_nothing() {
    for format in
        FORMATS.iter().filter(|format| matches!(format.contents, Contents::CountingText | Contents::OtherText))
    {
        let folder = Folder::default();
        let path = folder.path(format.name);
        (format.make)(&path, 9);
        let (plain, expected) = (std::fs::read_to_string(&path).unwrap(), (format.read)(&path).unwrap());
        let blanks = prop::collection::vec(select(&["", " ", "  "]), 1..5);
        let spelling = (select(&["\n", "\r\n"]), blanks, 0..3usize, select(&["utf-8", "utf-8 with a mark", "utf-16"]));
        for_all(format.name, 40, spelling, |(end, blanks, last_ends, encoding)| {
            let lines = plain.lines().zip(blanks.iter().cycle()).map(|(line, blanks)| format!("{line}{blanks}"));
            let text = lines.collect::<Vec<_>>().join(end) + &end.repeat(last_ends);
            let marked = format!("\u{feff}{text}");
            let bytes = match encoding {
                "utf-8" => text.into_bytes(),
                // A MetaImage's header is measured in bytes, as its samples may follow it.
                "utf-16" if format.name != "a.mhd" => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                _ => marked.into_bytes(),
            };
            std::fs::write(&path, bytes)?;
            prop_assert_eq!(&(format.read)(&path)?, &expected);
            Ok(())
        });
    }
}

/// Bytes that parsers trip on: extreme sizes in binary and in text, and punctuation.
const AWKWARD: [&[u8]; 20] = [
    b"",
    b"\0",
    b"\0\0\0\0",
    b"\xff\xff\xff\x7f",
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\xff",
    b"\x80",
    b"\xff\x7f",
    b"0",
    b"-1",
    b"99999",
    b"4000000000",
    b"18446744073709551615",
    b"1e308",
    b"nan",
    b"\n",
    b",",
    b"\"",
    b"[{(<",
    b"\xc3\xa9",
];

#[test]
fn a_damaged_file_is_read_or_refused_without_a_panic_or_much_memory() {
    for format in &FORMATS {
        let folder = Folder::default();
        let path = folder.path(format.name);
        (format.make)(&path, 3);
        let whole = std::fs::read(&path).unwrap();
        assert!(!(format.read)(&path).unwrap().is_empty(), "{}", format.name);
        let patch = prop_oneof![select(&AWKWARD).prop_map(<[u8]>::to_vec), any::<u8>().prop_map(|byte| vec![byte])];
        let edits = prop::collection::vec((any::<Index>(), patch, prop::option::weighted(0.4, 0..3usize)), 1..4);
        for_all(format.name, 300, (edits, prop::option::weighted(0.1, any::<Index>())), |(edits, cut)| {
            let mut bytes = whole.clone();
            for (place, patch, replaced) in edits {
                let start = place.index(bytes.len());
                bytes.splice(start..bytes.len().min(start + replaced.unwrap_or(patch.len())), patch);
            }
            bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
            std::fs::write(&path, bytes)?;
            let (_, held) = peak(|| (format.read)(&path));
            prop_assert!(
                held <= MOST_BYTES + if format.name.ends_with(".tif") { TIFF_TAG_BYTES } else { 0 },
                "it held {held} bytes"
            );
            Ok(())
        });
    }
}

#[test]
fn ten_times_the_file_takes_about_ten_times_the_memory() {
    for format in &FORMATS {
        let folder = Folder::default();
        let path = folder.path(format.name);
        let [small, large] = [200, 2000].map(|rows| {
            (format.make)(&path, rows);
            peak(|| (format.read)(&path).unwrap()).1
        });
        // A list that doubles as it grows can be up to twice as long as it needs to be.
        assert!(large <= 20 * small, "{}: {small} bytes, then {large}", format.name);
    }
}

/// Why a config with one key overridden is refused, if it is.
fn refusal(config: &str, folder: &Folder, key: &str, value: toml::Value) -> Option<String> {
    let config = Config::parse(config, &folder.path("job.toml"), &[format!("{key}={value}")]).unwrap();
    resolvent::job::check(&config, &Comm::solo(), 1, false).err().map(|error| error.to_string())
}

/// Up to six of these words, end to end.
fn jumble(words: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(select(words), 0..7).prop_map(|words| words.concat())
}

#[test]
fn any_crf_template_is_taken_or_refused_by_its_key() {
    let folder = Folder::default();
    folder.write("a.conll", "Él DT B-NP\nran VB O\n\nçà RB O\n");
    let config = "parallel.threads = 1\n[problem]\nkind = 'crf'\ndata = 'a.conll'\ncolumns = ['word', 'tag']";
    let refusal = |template: &str| refusal(config, &folder, "problem.templates", vec![template].into());
    assert_eq!(refusal("word[0].suffix1 tag[-1]"), None);
    let words =
        &["word[0]", "tag[-1]", "word[", "]", " ", "bias", ".prefix", ".suffix", ".shape", "1", "0", "-32768", "é"];
    for_all("templates", 300, jumble(words), |template| {
        prop_assert!(refusal(&template).is_none_or(|message| message.contains("problem.templates")));
        Ok(())
    });
}

#[test]
fn a_sum_of_trace_fields_is_refused_just_if_a_term_is_no_field() {
    let folder = Folder::default();
    let config = "parallel.threads = 1\nsolution = { shape = [12, 12], spacing = 20, initial = 2000 }\n\
                  [problem]\nkind = 'seismic'\ndata = 'a.sgy'\nfrequencies_hz = [5]\nheaders.source_x = 'sdepth'";
    folder.write_array("a.sgy", &[40, 4], (0..160).map(f64::from).collect());
    let refusal = |sum: &str| refusal(config, &folder, "problem.headers.shot", sum.into());
    assert_eq!(refusal("fldr - 9"), None);
    for_all("sums", 200, jumble(&["fldr", "sx", "+", "-", " ", "237", "9", "0", "é"]), |sum| {
        let terms = sum.replace(' ', "");
        let mut terms = terms.strip_prefix(['+', '-']).unwrap_or(&terms).split(['+', '-']);
        let is_refused = refusal(&sum).is_some_and(|message| message.contains("problem.headers.shot"));
        prop_assert_eq!(is_refused, terms.any(|term| term.parse::<segy::Field>().is_err()));
        Ok(())
    });
}
