//! Which columns of a table are the features and the target.

use std::collections::{BTreeSet, HashMap};

use super::Settings;
use super::targets::{Labels, warn_of_lookalikes};
use crate::error::Blame;
use crate::formats::sparse::Sparse;
use crate::formats::table::Table;
use crate::{Error, Result, require};

fn find(table: &Table, name: &str) -> Result<usize> {
    table.column(name).ok_or_else(|| {
        let names = table.names[..table.names.len().min(30)].join(", ");
        Error::input(format!("it has no column `{name}`; its columns are {names}"))
    })
}

fn find_all(table: &Table, names: &[String], key: &str) -> Result<Vec<usize>> {
    names.iter().map(|name| find(table, name).at(key)).collect()
}

/// Fills in the target, and names the features of a table that is to be fitted: a column of numbers
/// by its own name, and each value of a categorical one as `column=value`.
pub fn choose(table: &Table, settings: &mut Settings) -> Result<Vec<String>> {
    let ignored = find_all(table, &settings.ignore, "problem.ignore")?;
    let categorical = find_all(table, &settings.categorical, "problem.categorical")?;
    let mut columns: Vec<_> =
        (0..table.names.len()).filter(|column| !table.names[*column].is_empty() && !ignored.contains(column)).collect();
    if let (None, None, Some(&last)) = (&settings.target, &settings.labels, columns.last()) {
        settings.target = Some(table.names[last].clone());
    }
    let target = settings.target.as_ref().map(|name| find(table, name).at("problem.target")).transpose()?;
    columns.retain(|&column| Some(column) != target);
    require!(!columns.is_empty(), "it has no column of features beside the target");
    let mut features = Vec::new();
    for column in columns {
        let name = &table.names[column];
        if categorical.contains(&column) {
            let values: BTreeSet<_> = (0..table.rows()).map(|row| table.word(row, column)).collect::<Result<_>>()?;
            warn_of_lookalikes(&Vec::from_iter(&values));
            features.extend(values.iter().map(|value| format!("{name}={value}")));
        } else {
            require!(
                table.is_numeric(column),
                "column `{name}` holds words such as `{}`; list it in problem.categorical or problem.ignore, or name it as problem.target",
                table.word(table.rows() - 1, column)?
            );
            features.push(name.clone());
        }
    }
    Ok(features)
}

/// The named features of each row, and the labels if the table has the target. A value of a
/// categorical column that was not fitted counts as none of the others.
pub fn read(table: &Table, settings: &Settings, features: &[String]) -> Result<(Sparse, Option<Labels>)> {
    let mut numeric = Vec::new();
    // A name may be written in another case than its column's.
    let is_among = |name: &str, others: &[String]| {
        others.iter().any(|other| other.eq_ignore_ascii_case(name) && table.column(other) == table.column(name))
    };
    let (as_words, mut names): (Vec<_>, Vec<_>) =
        settings.categorical.iter().partition(|name| is_among(name, settings.target.as_slice()));
    names.retain(|name| !is_among(name, &settings.ignore));
    let mut categorical: Vec<_> =
        names.iter().map(|name| Ok((find(table, name)?, HashMap::new()))).collect::<Result<_>>()?;
    for (feature, name) in features.iter().enumerate() {
        let level = names.iter().enumerate().find_map(|(which, column)| {
            let value = name.get(column.len()..)?.strip_prefix('=')?;
            name[..column.len()].eq_ignore_ascii_case(column).then_some((which, value))
        });
        match level {
            Some((which, value)) => drop(categorical[which].1.insert(value, feature)),
            None => numeric.push((feature, find(table, name)?)),
        }
    }
    let (mut matrix, mut unseen) = (Sparse::new(features.len()), 0);
    for row in 0..table.rows() {
        let mut entries: Vec<_> = numeric
            .iter()
            .map(|&(feature, column)| Ok((feature, table.number(row, column)?)))
            .collect::<Result<_>>()?;
        for (column, levels) in &categorical {
            let word = table.word(row, *column)?;
            // A level such as 1 may have been saved as 1.0.
            let same_number =
                || levels.iter().find(|(level, _)| level.parse::<f64>().is_ok_and(|level| word.parse() == Ok(level)));
            let feature = levels.get(word).or_else(|| same_number().map(|(_, feature)| feature));
            unseen += usize::from(feature.is_none());
            entries.extend(feature.map(|&feature| (feature, 1.0)));
        }
        matrix.push_row(entries);
    }
    if unseen > 0 {
        tracing::warn!("warning: {unseen} cells hold categories that the fit never saw, and count as none");
    }
    let rows = 0..table.rows();
    let labels = match settings.target.as_ref().and_then(|name| table.column(name)) {
        None => None,
        Some(column) if as_words.is_empty() && table.is_numeric(column) => {
            Some(Labels::Numbers(rows.map(|row| table.number(row, column)).collect::<Result<_>>()?))
        }
        Some(column) => {
            Some(Labels::Words(rows.map(|row| table.word(row, column).map(str::to_owned)).collect::<Result<_>>()?))
        }
    };
    Ok((matrix, labels))
}
