//! Every kind of problem through the command line, from reading its data to writing its report.

mod support;

use std::time::Instant;

use support::cli::{Folder, project};
use support::wanted;

/// A name, a shipped config, and the overrides that give its small and its large case.
const CASES: [(&str, &str, [&str; 2]); 10] = [
    ("CT, parallel", "ct", ["solution.shape=[190,190]", "solution.shape=[24,500,500]"]),
    (
        "CT, fan",
        "ct-fan",
        [
            "solution.shape=[190,190]",
            "solution.shape=[900,900] problem.source_to_axis=2000 problem.source_to_detector=4000",
        ],
    ),
    ("CT, cone", "ct-cone", ["solution.shape=[40,50,50]", "solution.shape=[100,150,150]"]),
    (
        "Seismic",
        "seismic",
        [
            "problem.frequencies_hz=[3,5]",
            "problem.frequencies_hz=[3,5,8] solution.shape=[181,481] solution.spacing=6.7",
        ],
    ),
    ("PET", "pet", ["solution.shape=[15,70,70]", "problem.scanner.rings=20 solution.shape=[39,110,110]"]),
    (
        "SPECT",
        "spect",
        ["problem.camera.rows=20", "problem.camera.rows=90 problem.camera.bins=110 problem.camera.pixel_mm=2"],
    ),
    ("MRI", "mri", ["solution.shape=[180,230]", "solution.shape=[60,110,140]"]),
    (
        "MRI, radial",
        "mri-radial",
        [
            "solution.shape=[150,150] problem.radial.samples=300",
            "solution.shape=[450,450] problem.radial={spokes=300,samples=900}",
        ],
    ),
    ("Denoising, TGV", "denoise", ["solution.shape=[300,451]", "solution.shape=[3000,4000]"]),
    (
        "Regression",
        "regression",
        ["problem.generated.rows=3000", "problem.generated={rows=300000,features=150,classes=2}"],
    ),
];
const RUN: &str = "--restart stop.passes=10 stop.tolerance=0 parallel.threads=1";

fn seconds(folder: &Folder, arguments: &str, vectors: Option<&str>) -> f64 {
    let began = Instant::now();
    let output = folder.command(1, arguments).envs(vectors.map(|name| ("RESOLVENT_SIMD", name))).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    began.elapsed().as_secs_f64()
}

fn main() {
    println!(
        "| Kind | Solution | Run | With AVX2 | Set-up | Physics | Regulariser | Solver | Monitoring | Writing | Report |"
    );
    println!("|{}", " --- |".repeat(11));
    for (name, config, sizes) in CASES.into_iter().filter(|(name, ..)| wanted(name)) {
        for size in sizes {
            let mut config: toml::Table =
                std::fs::read_to_string(project(&format!("configs/{config}.toml"))).unwrap().parse().unwrap();
            let folder = Folder::with_job(&config.to_string());
            if config.remove("simulate").is_some() {
                folder.succeed(1, &format!("simulate job.toml {size}"));
                let problem = config["problem"].as_table_mut().unwrap();
                problem.insert("data".into(), "job.data.h5".into());
                folder.write("job.toml", config.to_string());
            }
            let run = format!("run job.toml {RUN} {size}");
            let narrow = cfg!(target_arch = "x86_64").then(|| seconds(&folder, &run, Some("avx2")));
            let (whole, result) = (seconds(&folder, &run, None), folder.open("job.result.h5"));
            let phases = result.values("timing/seconds");
            // The last write cannot time itself, so it is what the phases leave.
            let rest = whole - phases.iter().sum::<f64>() + phases[2];
            let shares = [phases[0], phases[4], phases[6], phases[3], phases[1], rest]
                .map(|part| format!("{:.0} %", 100.0 * part / whole));
            let shape: Vec<_> = result.array("solution").shape().iter().map(usize::to_string).collect();
            println!(
                "| {name} | {} | {whole:.2} s | {:.2} s | {} | {:.2} s |",
                shape.join(" x "),
                narrow.unwrap_or(f64::NAN),
                shares.join(" | "),
                seconds(&folder, "report job.result.h5", None)
            );
        }
    }
}
