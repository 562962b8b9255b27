//! Imports point down the list of modules.

use crate::files;
use crate::support::project;

/// The first name of each path that starts at the crate's root, with `crate::{a, b::c}` taken apart.
fn roots(source: &str) -> Vec<&str> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    let entries = paths.flat_map(|path| path.strip_prefix('{').map_or(vec![path], |list| list.split(',').collect()));
    entries.filter_map(|entry| entry.trim_start().split(|c| !is_name(c)).next()).collect()
}

#[test]
fn no_module_imports_one_above_it() {
    let lib = &files("src/lib.rs")[0].1;
    let order: Vec<_> = lib.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
    let level = |name: &str| order.iter().position(|module| *module == name);
    let helpers = level("error").unwrap();
    assert_eq!(roots("use crate::job::Job;\nuse crate::{Result, cli::main};"), ["job", "Result", "cli"]);
    for (path, source) in files("src/**/*.rs") {
        let inside = path.strip_prefix(project("src")).unwrap();
        let Some(own) = level(inside.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs")) else {
            continue;
        };
        for name in roots(&source) {
            // The small modules at the end of the list may use each other.
            assert!(level(name).is_none_or(|used| used >= own.min(helpers)), "{} imports {name}", inside.display());
        }
    }

    let page = &files("docs/architecture.md")[0].1;
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(rows.filter(|name| level(name).is_some()).collect::<Vec<_>>(), order[..helpers], "docs/architecture.md");
}
