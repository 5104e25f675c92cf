//! Spelling suggestions for unknown keys and values.

/// Returns the candidate with the smallest edit distance to `word`, if it is close enough to be a misspelling.
pub fn find_nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let normalize = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    let word = normalize(word);
    let max_distance = (word.len() / 4).min(6);
    (candidates.into_iter())
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= 2 * max_distance + 8)
        .map(|candidate| (strsim::osa_distance(&word, &normalize(candidate)), candidate))
        .filter(|&(distance, _)| distance <= max_distance)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Returns a hint for a `word` that is not in `choices`.
pub(crate) fn format_hint(word: &str, choices: &[&str]) -> String {
    match find_nearest(word, choices.iter().copied()) {
        Some(suggestion) => format!("did you mean `{suggestion}`?"),
        None => format!("use one of {}", choices.join(", ")),
    }
}
