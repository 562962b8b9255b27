//! Learning a config's numbers from examples: an outer loop around the library's jobs.
//!
//! A search ([`search`]) runs the config's own solver and needs only a score. Bilevel learning
//! ([`bilevel`]) needs a smooth, strongly convex objective, and scales to many more parameters.

mod bilevel;
mod drive;
mod examples;
mod file;
mod running;
mod search;
mod settings;
mod space;
mod study;
mod tuned;

pub use drive::{Tuned, plan, tune};
pub use settings::TuneSettings;
