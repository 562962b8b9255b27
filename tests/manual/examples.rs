//! Every shipped config, and every example in the README and the manual, runs.
//!
//! A page's blocks run in order, in one folder. A TOML block must fit the schema, and is saved if its
//! first line is `# NAME.toml`. Python blocks need `RESOLVENT_PYTHON`, with h5py, xarray and Matplotlib. The
//! commands in `bin/` come first on the path: they cut runs short, and only check what would build or queue.

use std::path::Path;
use std::process::Command;

use crate::support::{Folder, launch, project};
use crate::{files, schema};

/// What an indented line must start with to be a command and not a formula.
const COMMANDS: [&str; 7] = ["resolvent ", "mpirun ", "srun ", "sbatch ", "jobs/", "make ", "cargo "];

/// The language and the text of each block.
fn blocks(page: &str) -> Vec<(&str, String)> {
    let (mut lines, mut blocks) = (page.lines(), Vec::new());
    while let Some(line) = lines.next() {
        if let Some(language) = line.strip_prefix("```") {
            blocks.push((language, lines.by_ref().take_while(|line| *line != "```").collect::<Vec<_>>().join("\n")));
        } else if line.strip_prefix("    ").is_some_and(|line| COMMANDS.iter().any(|name| line.starts_with(name))) {
            let rest = lines.by_ref().take_while(|line| !line.is_empty());
            blocks.push(("sh", [line].into_iter().chain(rest).collect::<Vec<_>>().join("\n")));
        }
    }
    blocks
}

/// Runs a script in the folder, and returns what it printed if it fails.
fn execute(folder: &Folder, interpreter: &[&str], script: &str) -> Result<(), String> {
    let path = format!("{}:{}", project("tests/manual/bin").display(), std::env::var("PATH").unwrap());
    let output = Command::new(interpreter[0])
        .args(&interpreter[1..])
        .args(["-c", script])
        .current_dir(folder.path(""))
        .envs(launch(Path::new("any"), 2).get_envs().map(|(name, value)| (name, value.unwrap())))
        .envs([("PATH", &*path), ("PROGRAM", env!("CARGO_BIN_EXE_resolvent")), ("PROJECT", env!("CARGO_MANIFEST_DIR"))])
        .envs(["HOME", "OMPI_MCA_orte_tmpdir_base"].map(|name| (name, folder.path(""))))
        .output()
        .unwrap();
    if output.status.success() { Ok(()) } else { Err(format!("{script}\n{}", String::from_utf8_lossy(&output.stderr))) }
}

fn shell(folder: &Folder, script: &str) -> Result<(), String> {
    // A list that `&&` cuts short would not stop the shell.
    execute(folder, &["bash", "-eo", "pipefail"], &script.replace(" && ", "; "))
}

/// A folder with the project's configs, and small stand-ins for the reader's own files.
fn workplace() -> Folder {
    let folder = Folder::default();
    shell(&folder, r#"sh "$PROJECT/tests/manual/stand_ins.sh""#).unwrap();
    folder
}

fn run_page(page: &str) -> Result<(), String> {
    let folder = workplace();
    for (language, text) in blocks(page) {
        match (language, std::env::var("RESOLVENT_PYTHON")) {
            ("sh" | "bash", _) => shell(&folder, &text)?,
            ("python", Ok(python)) => execute(&folder, &[&python], &text)?,
            ("python", Err(_)) => {
                // Later blocks may need what this one writes.
                crate::support::skip(
                    "set RESOLVENT_PYTHON to run the manual's Python, and what follows it on its page",
                );
                break;
            }
            ("toml", _) => {
                schema::check(&text).map_or(Ok(()), |complaint| Err(format!("{text}\n{complaint}")))?;
                let name =
                    text.lines().next().and_then(|line| line.strip_prefix("# ")).filter(|name| name.ends_with(".toml"));
                name.into_iter().for_each(|name| folder.write(name, &text));
            }
            _ => {}
        }
    }
    Ok(())
}

fn pages() -> impl Iterator<Item = (std::path::PathBuf, String)> {
    ["README.md", "docs/*.md"].into_iter().flat_map(files)
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "the manual uses mpirun")]
fn every_example_in_the_manual_runs() {
    let failures = pages().filter_map(|(path, page)| Some(format!("{}:\n{}", path.display(), run_page(&page).err()?)));
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_wrong_example_is_noticed() {
    for page in [
        "    resolvent run configs/ct.toml stop.pases=1 && true",
        "```sh\nresolvent init nothing | cat\n```",
        "```sh\nmake nothing\n```",
        "```sh\ncargo bench --bench nothing\n```",
        "```sh\nsbatch jobs/nothing.slurm scan.toml\n```",
        "```toml\nstop.pases = 1\n```",
    ] {
        assert!(run_page(page).is_err(), "{page}");
    }
}

#[test]
fn every_shipped_config_runs_and_fits_the_schema() {
    let folder = workplace();
    for (path, config) in files("configs/*.toml") {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let table: toml::Table = config.parse().unwrap();
        let command = ["tune", "train"].into_iter().find(|name| table.contains_key(*name)).unwrap_or("run");
        assert_eq!(schema::check(&config), None, "{stem}");
        shell(&folder, &format!("resolvent {command} configs/{stem}.toml")).unwrap_or_else(|log| panic!("{log}"));
        if command == "run" {
            let recorded = folder.open(&format!("{stem}.result.h5")).text("config");
            assert_eq!(schema::check(&recorded), None, "{stem}, with its defaults");
        }
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let anchor = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        for link in
            page.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains(':'))
        {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            broken.extend(
                (!target.exists() || !(wanted.is_empty() || has_heading()))
                    .then(|| format!("{}: {link}", path.display())),
            );
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
