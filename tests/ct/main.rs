//! Parallel-beam CT from end to end, and the job around it.

#[path = "../support/mod.rs"]
mod support;

mod arrays;
mod bad_input;
mod checkpoints;
mod commands;
mod projector;
mod reconstruction;

/// A quick job on the built-in phantom.
const PHANTOM: &str = r#"
[problem]
kind = "ct"
angles_deg = { start = 0, step = 3, count = 60 }

[simulate]
truth = "shepp-logan"
noise = 0.01

[solution]
shape = [48, 48]
lower = 0

[[regulariser]]
kind = "tv"
weight = 0.3

[stop]
passes = 10
"#;
