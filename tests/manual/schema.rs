//! The schema, the reference that is made from it, and the completions.

use std::sync::LazyLock;

use serde_json::Value;

use crate::files;
use crate::support::Folder;

static SCHEMA: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(&Folder::default().succeed(1, "schema").stdout).unwrap());

/// What is wrong with `value`, under the keywords that the schema uses.
fn complaint(schema: &Value, value: &Value, key: &str) -> Option<String> {
    let is = |name: &Value| match name.as_str().unwrap() {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64(),
        // JSON has no infinity.
        _ => value.is_number() || value.is_null(),
    };
    let has_type =
        schema.get("type").is_none_or(|names| names.as_array().map_or_else(|| is(names), |names| names.iter().any(is)));
    let is_listed = schema.get("const").is_none_or(|only| only == value)
        && schema["enum"].as_array().is_none_or(|all| all.contains(value));
    if !has_type || !is_listed {
        return Some(format!("{key} cannot be {value}"));
    }
    if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        let complaints: Option<Vec<_>> = choices.iter().map(|choice| complaint(choice, value, key)).collect();
        return complaints.map(|complaints| complaints.join(", or "));
    }
    let mut keys = value.as_object().into_iter().flatten();
    let of_keys = keys.find_map(|(name, inner)| {
        match schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]) {
            Value::Bool(false) => Some(format!("{key}.{name} is unknown")),
            own => complaint(own, inner, &format!("{key}.{name}")),
        }
    });
    of_keys.or_else(|| value.as_array()?.iter().find_map(|item| complaint(&schema["items"], item, key)))
}

/// What the schema finds wrong with a config.
pub fn check(config: &str) -> Option<String> {
    match config.parse::<toml::Table>() {
        Ok(table) => complaint(&SCHEMA, &serde_json::to_value(table).unwrap(), ""),
        Err(error) => Some(error.to_string()),
    }
}

#[test]
fn the_reference_is_current() {
    let is_current = Folder::default().succeed(1, "schema --markdown").stdout == files("docs/reference.md")[0].1;
    assert!(is_current, "docs/reference.md is out of date: run `make reference`");
}

#[test]
fn every_key_is_explained() {
    fn visit(schema: &Value, key: &str) {
        // The keys of `select` are an enum's words, not a struct's fields.
        for (name, inner) in schema["properties"].as_object().into_iter().flatten().filter(|_| key != ".problem.select")
        {
            assert!(inner["description"].is_string() || inner["const"].is_string(), "{key}.{name} has no doc comment");
            visit(inner, &format!("{key}.{name}"));
        }
        schema["anyOf"].as_array().into_iter().flatten().chain(schema.get("items")).for_each(|inner| visit(inner, key));
    }
    visit(&SCHEMA, "");
}

#[test]
fn it_refuses_what_the_program_refuses() {
    for wrong in [
        "sead = 1",
        "stop.pases = 1",
        "stop.passes = 'many'",
        "solver.method = 'newton'",
        "loss.scale = 'automatic'",
        "regulariser = [{ kind = 'l2', weight = 1, smoothing = 1 }]",
        "problem.coils = 8",
        "problem.paganin.energy = 8",
    ] {
        let config = format!("problem.kind = 'ct'\nsimulate.truth = 1\n{wrong}");
        assert!(check(&config).is_some(), "{wrong}");
        Folder::with_job(&config).refuse(1, "check job.toml", &[wrong.split([' ', '.']).next().unwrap()]);
    }
}

#[test]
fn it_has_every_table_that_the_program_reads() {
    let message = Folder::with_job("xyzzy = 1").run(1, "check job.toml").stderr;
    let mut tables: Vec<_> = message.split_once("expected one of").unwrap().1.split('`').skip(1).step_by(2).collect();
    tables.sort_unstable();
    assert_eq!(tables, SCHEMA["properties"].as_object().unwrap().keys().collect::<Vec<_>>());
}

#[test]
fn bash_completes_commands_options_and_kinds() {
    let folder = Folder::default();
    folder.write("completions", folder.succeed(1, "completions bash").stdout);
    for (typed, completed) in
        [("resolvent swe", "sweep"), ("resolvent run --over", "--overwrite"), ("resolvent init seis", "seismic")]
    {
        let script = format!(
            r#". ./completions; COMP_WORDS=({typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _resolvent resolvent "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"; echo "${{COMPREPLY[@]}}""#
        );
        let output =
            std::process::Command::new("bash").args(["-c", &script]).current_dir(folder.path("")).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), completed);
    }
}
