//! Valid files, most of which count from 1. Formats that Resolvent cannot write are put together here.

use std::io::Write;
use std::path::Path;

use flate2::write::ZlibEncoder;
use resolvent::formats::interfile::{Camera, Geometry, Scanner, Segment, write_projections};
use resolvent::formats::{self, Array, Image};

use super::layout::MEMBER;

pub const WIDTH: usize = 6;

fn counting(shape: &[usize]) -> Array {
    Array::from_values(shape, 1, (1..=shape.iter().product()).map(|value: usize| value as f64).collect()).unwrap()
}

fn put(path: &Path, contents: impl AsRef<[u8]>) {
    std::fs::write(path, contents).unwrap();
}

/// A line for each row, from its cells by their column and value.
fn lines(rows: usize, [before, between, after]: [&str; 3], cell: fn(usize, usize) -> String) -> String {
    let cells = |row: usize| (0..WIDTH).map(|column| cell(column, row * WIDTH + column + 1)).collect::<Vec<_>>();
    (0..rows).map(|row| format!("{before}{}{after}\n", cells(row).join(between))).collect()
}

fn floats(rows: usize, bytes: fn(f32) -> [u8; 4]) -> Vec<u8> {
    (1..=rows * WIDTH).flat_map(|value| bytes(value as f32)).collect()
}

fn deflated(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn exported(path: &Path, rows: usize) {
    let image = Image::from(counting(&[rows, WIDTH]));
    formats::writer(path).unwrap()(path, &image).unwrap();
}

pub fn bart(path: &Path, rows: usize) {
    exported(&path.with_extension("cfl"), rows);
}

pub fn compressed_tiff(path: &Path, rows: usize) {
    use tiff::encoder::{Compression, TiffEncoder, colortype::Gray32Float};
    let mut file = TiffEncoder::new(std::fs::File::create(path).unwrap()).unwrap().with_compression(Compression::Lzw);
    let mut page = file.new_image::<Gray32Float>(WIDTH as u32, rows as u32).unwrap();
    page.rows_per_strip(2).unwrap();
    page.write_data(&counting(&[rows, WIDTH]).read_all::<f32>().unwrap()).unwrap();
}

/// A struct with one field.
pub fn matlab(path: &Path, rows: usize) {
    let element = |kind: u32, bytes: &[u8]| {
        let padding = if kind == 15 { 0 } else { bytes.len().next_multiple_of(8) - bytes.len() };
        [&kind.to_le_bytes(), &(bytes.len() as u32).to_le_bytes(), bytes, &vec![0; padding]].concat()
    };
    let pair = |kind: u32, pair: [usize; 2]| element(kind, pair.map(|word| (word as u32).to_le_bytes()).as_flattened());
    let matrix = |class: usize, shape: [usize; 2], name: &[u8], body: &[u8]| {
        element(14, &[&pair(6, [class, 0]), &pair(5, shape), &element(1, name), body].concat())
    };
    let by_columns = counting(&[rows, WIDTH]).transposed().unwrap().read_all::<f64>().unwrap();
    let field = matrix(
        6,
        [rows, WIDTH],
        b"",
        &element(9, &by_columns.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>()),
    );
    let mut variable =
        matrix(2, [1, 1], b"scan", &[element(5, &4u32.to_le_bytes()), element(1, b"abc\0"), field].concat());
    if path.ends_with("zipped.mat") {
        variable = element(15, &deflated(&variable));
    }
    put(path, [format!("{:124}\0\u{1}IM", "MATLAB 5.0 MAT-file").as_bytes(), &variable].concat());
}

pub fn idx(path: &Path, rows: usize) {
    let shape = [rows, WIDTH].map(|len| (len as u32).to_be_bytes());
    put(path, [&[0, 0, 0x0d, 2], shape.as_flattened(), &floats(rows, f32::to_be_bytes)].concat());
}

/// An `.mha` is compressed, and an `.mhd` has its samples beside it.
pub fn metaimage(path: &Path, rows: usize) {
    let header = format!("NDims = 2\nDimSize = {WIDTH} {rows}\nElementSpacing = 1 2\nElementType = MET_FLOAT\n");
    let body = floats(rows, f32::to_le_bytes);
    if formats::extension(path) == "mha" {
        put(path, [header.as_bytes(), b"CompressedData = True\nElementDataFile = LOCAL\n", &deflated(&body)].concat());
    } else {
        put(&path.with_file_name("body.raw"), body);
        put(path, header + "HeaderSize = -1\nElementDataFile = body.raw\n");
    }
}

pub fn projections(path: &Path, views: usize) {
    let geometry = if path.ends_with("pet.hs") {
        Geometry::Pet(Scanner {
            rings: 2,
            detectors_per_ring: 64,
            radius_mm: 300.0,
            ring_spacing_mm: 4.0,
            views,
            view_offset_deg: 0.0,
            bins: WIDTH / 2,
            arc_corrected: false,
            bin_mm: 2.0,
            segments: vec![Segment::whole(2, -1, -1), Segment::whole(2, 1, 1)],
            time_of_flight: None,
        })
    } else {
        let (bins, radii_mm) = (WIDTH / 2, (0..views).map(|view| 100.0 + view as f64).collect());
        Geometry::Spect(Camera {
            rows: 2,
            bins,
            row_mm: 2.0,
            bin_mm: 2.0,
            start_deg: 0.0,
            extent_deg: 360.0,
            clockwise: true,
            radii_mm,
        })
    };
    write_projections(path, &geometry, &counting(&geometry.shape())).unwrap();
}

pub fn table(path: &Path, rows: usize) {
    put(
        path,
        "name,a,b,c,d,e,f\n".to_owned() + &lines(rows, ["\"Zoë, J\",", ",", ""], |_, value| format!("{value}.0")),
    );
}

pub fn libsvm(path: &Path, rows: usize) {
    put(path, lines(rows, ["+1 qid:3 ", " ", " # note"], |column, value| format!("{}:{value}", 2 * column + 1)));
}

pub fn matrix_market(path: &Path, rows: usize) {
    let header = format!("%%MatrixMarket matrix coordinate real general\n% note\n{rows} {WIDTH} {}\n", rows * WIDTH);
    put(
        path,
        header
            + &lines(rows, ["", "\n", ""], |column, value| format!("{} {} {value}", value.div_ceil(WIDTH), column + 1)),
    );
}

pub fn conll(path: &Path, rows: usize) {
    put(path, "-DOCSTART- O O\n\n".to_owned() + &lines(rows, ["", "\n", "\n"], |_, value| format!("{value} CD B-NP")));
}

pub fn config(path: &Path, rows: usize) {
    let list = lines(rows, ["  [", ", ", "],"], |_, value| value.to_string());
    put(path, format!("# Café\n[problem]\nkind = \"denoise\"\ndata = [\n{list}]\n\n[[regulariser]]\nweight = 1e-3\n"));
}

pub fn nikon(path: &Path, rows: usize) {
    let keys = "[XTekCT]\nName=scan\nDetectorPixelsX=8\nDetectorPixelsY=4\nDetectorPixelSizeX=0.2\nDetectorPixelSizeY=0.2\n\
                SrcToObject=50\nSrcToDetector=900\nWhiteLevel=60000\nInitialAngle=-1\nAngularStep=-1\n";
    put(path, format!("{keys}Projections={}\n", rows * WIDTH));
}

pub fn ismrmrd(path: &Path, rows: usize) {
    let space = format!(
        "<matrixSize><x>{WIDTH}</x><y>8</y><z>1</z></matrixSize>\n<fieldOfView_mm><x>300</x><y>200</y><z>5</z></fieldOfView_mm>\n"
    );
    let extras = "<!-- note --><userParameterLong><value>1</value></userParameterLong>\n".repeat(rows);
    put(
        path,
        format!(
            "<?xml version=\"1.0\"?>\n<ismrmrdHeader>\n{extras}<encoding>\n<encodedSpace>{space}</encodedSpace>\n\
         <reconSpace>{space}</reconSpace>\n<trajectory>cartesian</trajectory>\n</encoding>\n</ismrmrdHeader>\n"
        ),
    );
}

pub fn words(path: &Path, rows: usize) {
    let words = ["1:-1, ::-2", "list.0.a={b=[1,'2,3']}", "list.1.weight=\"x\\\"\"", ">c16", "sx", "1h 30m"];
    put(path, words.iter().cycle().take(rows * WIDTH).map(|word| format!("{word}\n")).collect::<String>());
}

/// What `scipy.sparse.save_npz` puts in its archive.
pub fn npz_members(path: &Path, rows: usize) {
    let member = |name: &str, dtype: &str, len: usize, body: Vec<u8>| {
        let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({len},), }}\n");
        let start = [&[MEMBER; 4], name.as_bytes(), b".npy\n\x93NUMPY\x01\0", &[header.len() as u8, 0]].concat();
        [start, header.into_bytes(), body].concat()
    };
    let list = |name: &str, values: Vec<usize>| {
        member(name, "<i4", values.len(), values.iter().flat_map(|&value| (value as i32).to_le_bytes()).collect())
    };
    let members = [
        member("format", "|S3", 1, b"csr".into()),
        list("shape", vec![rows, WIDTH]),
        list("indptr", (0..=rows).map(|row| row * WIDTH).collect()),
        list("indices", (0..rows * WIDTH).map(|entry| entry % WIDTH).collect()),
        list("data", (1..=rows * WIDTH).collect()),
    ];
    put(path, members.concat());
}
