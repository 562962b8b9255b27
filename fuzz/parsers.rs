//! Fuzzes the parser that `FORMAT` names, from a sample that it writes into the folder `CORPUS`.
//! Without `FORMAT` it lists them.
//!
//! The modules below `physics` are compiled in directly. That takes a fraction of the whole library's
//! time, and gives coverage for just this code, with a stable compiler.
#![no_main]
#![allow(dead_code, unused_imports, unexpected_cfgs, reason = "it uses a part of the library")]

extern crate self as resolvent;

#[path = "../src/config/mod.rs"]
pub mod config;
#[path = "../src/error.rs"]
pub mod error;
#[path = "../src/field/mod.rs"]
pub mod field;
#[path = "../src/formats/mod.rs"]
pub mod formats;
#[path = "../src/parallel/mod.rs"]
pub mod parallel;
#[path = "../src/real.rs"]
mod real;
#[path = "../src/simd/mod.rs"]
pub mod simd;
#[path = "../tests/faults/formats/mod.rs"]
mod tested;
#[path = "../src/text.rs"]
pub mod text;
#[path = "../src/timing.rs"]
pub mod timing;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use error::{Error, Result};
pub use real::Real;
use tested::{FORMATS, Format};

/// The format, and the file that each input is written to.
static TARGET: LazyLock<(&Format, PathBuf)> = LazyLock::new(|| {
    let Some(format) = FORMATS.iter().find(|format| std::env::var("FORMAT").is_ok_and(|name| name == format.name))
    else {
        FORMATS.iter().for_each(|format| println!("{}", format.name));
        std::process::exit(0)
    };
    let path = std::env::temp_dir().join(format.name);
    (format.make)(&path, 3);
    std::fs::copy(&path, Path::new(&std::env::var_os("CORPUS").unwrap()).join("sample")).unwrap();
    (format, path)
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&TARGET); }, |bytes: &[u8]| {
    let (format, path) = &*TARGET;
    std::fs::write(path, bytes).unwrap();
    let _ = (format.read)(path);
});
