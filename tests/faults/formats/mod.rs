//! Every parser, with a way to make a sample of any size for it. The fuzzer and a benchmark use this too.

mod layout;
mod samples;

use std::path::Path;

use resolvent::config::{Config, Duration, split_values};
use resolvent::formats::interfile::{Geometry, Header, open_projections};
use resolvent::formats::table::read_text;
use resolvent::formats::{self, Array, ArraySpec, conll, ismrmrd, libsvm, raw, segy, sparse, table, xtekct};
use resolvent::{Error, Result, text};
pub use samples::WIDTH;

pub struct Format {
    /// The file that is parsed. Others may lie beside it.
    pub name: &'static str,
    /// Writes a sample of this many rows.
    pub make: fn(&Path, usize),
    /// Parses it, and gives the numbers that it holds.
    pub read: fn(&Path) -> Result<Vec<f64>>,
    pub contents: Contents,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    /// The numbers from 1 on, [`WIDTH`] to a row, as people may edit them.
    CountingText,
    CountingBytes,
    OtherText,
    OtherBytes,
}

use Contents::*;

const fn format(
    name: &'static str,
    make: fn(&Path, usize),
    read: fn(&Path) -> Result<Vec<f64>>,
    contents: Contents,
) -> Format {
    Format { name, make, read, contents }
}

pub const FORMATS: [Format; 30] = [
    format("a.npy", samples::exported, array, CountingBytes),
    format("a.nii", samples::exported, array, CountingBytes),
    format("a.nii.gz", samples::exported, array, CountingBytes),
    format("a.tif", samples::exported, array, CountingBytes),
    format("a.sgy", samples::exported, traces, CountingBytes),
    format("a.su", samples::exported, traces, CountingBytes),
    format("a.png", samples::exported, array, OtherBytes),
    format("lzw.tif", samples::compressed_tiff, array, CountingBytes),
    format("a.mat", samples::matlab, array, CountingBytes),
    format("zipped.mat", samples::matlab, array, CountingBytes),
    format("a-ubyte", samples::idx, array, CountingBytes),
    format("a.mha", samples::metaimage, array, CountingBytes),
    format("a.mhd", samples::metaimage, array, CountingText),
    format("a.txt", samples::exported, array, CountingText),
    format("a.hv", samples::exported, array, CountingText),
    format("a.hdr", samples::bart, array, CountingText),
    format("pet.hs", samples::projections, projections, CountingText),
    format("spect.hs", samples::projections, projections, CountingText),
    format("a.csv", samples::table, cells, CountingText),
    format("a.svm", samples::libsvm, |path| Ok(libsvm::read(path)?.matrix.values), CountingText),
    format("a.mtx", samples::matrix_market, |path| Ok(sparse::read_matrix_market(path)?.values), CountingText),
    format("a.conll", samples::conll, tokens, CountingText),
    format("a.toml", samples::config, config, CountingText),
    format("a.xtekct", samples::nikon, |path| Ok(xtekct::read(path)?.angles_deg), CountingText),
    format("a.xml", samples::ismrmrd, encoding, OtherText),
    format("words", samples::words, words, OtherBytes),
    format("npz.members", samples::npz_members, layout::npz, CountingBytes),
    format("exchange.layout", layout::exchange, layout::hdf5, OtherBytes),
    format("nexus.layout", layout::nexus, layout::hdf5, OtherBytes),
    format("sparse.layout", layout::compressed_rows, layout::hdf5, OtherBytes),
];

/// The real parts, after reading the far corner alone.
fn values(array: &Array) -> Result<Vec<f64>> {
    array.read_raw::<f64>(&array.shape().iter().map(|&len| len - 1..len).collect::<Vec<_>>())?;
    Ok(array.read_raw(&array.whole())?.into_iter().step_by(array.components()).collect())
}

fn array(path: &Path) -> Result<Vec<f64>> {
    values(&formats::open(path, None)?)
}

fn traces(path: &Path) -> Result<Vec<f64>> {
    let traces = segy::Traces::open(path)?;
    let header = traces.header(traces.count - 1)?;
    std::hint::black_box((header.value(segy::Field::SOURCE_X), header.delay(), header.is_live()));
    array(path)
}

fn projections(path: &Path) -> Result<Vec<f64>> {
    let header = Header::read(path)?;
    values(&open_projections(&header, &Geometry::read(&header)?)?)
}

fn cells(path: &Path) -> Result<Vec<f64>> {
    let table = table::read(path, None)?;
    let numeric: Vec<_> = (0..table.names.len()).filter(|&column| table.is_numeric(column)).collect();
    let places = (0..table.rows()).flat_map(|row| numeric.iter().map(move |&column| (row, column)));
    places.map(|(row, column)| table.number(row, column)).collect()
}

fn tokens(path: &Path) -> Result<Vec<f64>> {
    let corpus = conll::read(path)?;
    let tokens = (0..corpus.sentences()).flat_map(|sentence| corpus.tokens(sentence));
    tokens.map(|token| corpus.columns[0][token].parse().map_err(Error::input)).collect()
}

fn config(path: &Path) -> Result<Vec<f64>> {
    const KEY: &str = "problem.data";
    let config = Config::load(path, &[])?;
    std::hint::black_box((config.resolved(), config.place(Error::input("").at(KEY))));
    // Only a list: a mutated path could name any file.
    let list = config.get(KEY).filter(toml::Value::is_array).ok_or_else(|| Error::input("no list"))?;
    values(&ArraySpec(list).open(&config, KEY)?)
}

fn encoding(path: &Path) -> Result<Vec<f64>> {
    let header = ismrmrd::Header::parse(&text::read(path)?)?;
    Ok(header.encoded.matrix.iter().map(|&len| len as f64).chain(header.recon.field_of_view).collect())
}

/// Gives each line to every parser of a command line's or a config's words, and counts those that take it.
fn words(path: &Path) -> Result<Vec<f64>> {
    let takers = |word: &str| {
        let slice = formats::parse_slice(word, &[5, 7]);
        assert!(slice.iter().flatten().zip([5, 7]).all(|((range, _), len)| !range.is_empty() && range.end <= len));
        assert_eq!(split_values(word).join(","), word);
        let overridden = Config::parse("list = [{ a = 1 }]", path, &[word.to_owned()]).map(|config| config.resolved());
        let outcomes = [
            slice.is_ok(),
            overridden.is_ok(),
            word.parse::<raw::Sample>().is_ok(),
            word.parse::<segy::Field>().is_ok(),
            Duration::try_from(word.to_owned()).is_ok(),
        ];
        outcomes.iter().filter(|&&is_ok| is_ok).count() as f64
    };
    Ok(read_text(path)?.lines().map(takers).collect())
}
