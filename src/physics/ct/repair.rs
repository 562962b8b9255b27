//! Mending the gaps and outliers of a detector row.

/// Interpolates across the NaNs of a row, for methods that cannot leave entries out.
pub fn fill_gaps(row: &mut [f32]) {
    let mut start = 0;
    while let Some(skipped) = row[start..].iter().position(|value| value.is_nan()) {
        start += skipped;
        let end = row[start..].iter().position(|value| !value.is_nan()).map_or(row.len(), |len| start + len);
        let (before, after) = (start.checked_sub(1).map(|i| row[i]), row.get(end).copied());
        let (before, after) = (before.or(after).unwrap_or(0.0), after.or(before).unwrap_or(0.0));
        for (step, value) in row[start..end].iter_mut().enumerate() {
            *value = before + (after - before) * (step + 1) as f32 / (end - start + 1) as f32;
        }
        start = end;
    }
}

/// Replaces each value by the median of five.
pub fn despeckle(row: &mut [f32]) {
    let original = row.to_vec();
    for (i, value) in row.iter_mut().enumerate() {
        let first = i.saturating_sub(2).min(original.len().saturating_sub(5));
        let mut five: [f32; 5] = std::array::from_fn(|k| original[(first + k).min(original.len() - 1)]);
        five.sort_by(f32::total_cmp);
        *value = five[2];
    }
}
