//! Training, and the use of what was trained.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod convolution;
mod gradients;

/// A CT problem and models that are small enough to train in a moment.
pub const JOB: &str = r#"
[problem]
kind = "ct"
angles_deg = { start = 0, step = 15, count = 12 }

[simulate]
truth = "shepp-logan"
noise = 0.02

[solution]
shape = [27, 27]
lower = 0.0

[parallel]
threads = 1

[train]
images = "ellipses"
validation_count = 2
ridge = { widths = [4, 8], kernel = 3 }
critic = { layers = 3, width = 6, filters = 4 }
network = { stages = 3, width = 8, levels = 3, primal_channels = 2, dual_channels = 2 }
"#;
