//! Parses selectors in the syntax of `kubectl -l`.

use crate::{Requirement, Selector, SelectorError};
use std::str::FromStr;

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        text.split(|c| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        })
        .map(|clause| parse_requirement(clause.trim())?.validated())
        .collect()
    }
}

fn parse_requirement(clause: &str) -> Result<Requirement, SelectorError> {
    const NO_VALUES: &[&str] = &[];
    const COMPARISONS: [(&str, &str); 5] = [("==", "In"), ("=", "In"), ("!=", "NotIn"), (">", "Gt"), ("<", "Lt")];

    if let Some(key) = clause.strip_prefix('!') {
        return Requirement::new(key.trim(), "DoesNotExist", NO_VALUES);
    }
    let Some(key_end) = clause.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)) else {
        return Requirement::new(clause, "Exists", NO_VALUES);
    };
    let (key, rest) = (&clause[..key_end], clause[key_end..].trim());
    for (sign, operator) in COMPARISONS {
        if let Some(value) = rest.strip_prefix(sign) {
            return Requirement::new(key, operator, &[value.trim()]);
        }
    }
    let (operator, list) = match rest.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        Some((keyword, list)) if keyword.trim() == "in" => ("In", list),
        Some((keyword, list)) if keyword.trim() == "notin" => ("NotIn", list),
        _ => return Err(SelectorError::Syntax(clause.to_owned())),
    };
    Requirement::new(key, operator, &list.split(',').map(str::trim).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use crate::{Labels, Selector};

    #[test]
    fn matches_labels_like_kubectl() {
        let labels: Labels = [("pool", "web"), ("example.com/cores", "8"), ("blank", "")].into_iter().collect();
        for (text, expected) in [
            ("", true),
            ("pool", true),
            ("!pool", false),
            ("pool=web", true),
            ("pool == batch", false),
            ("pool!=batch,missing!=x", true),
            ("pool in (batch, web),!gpu", true),
            ("pool notin(web)", false),
            ("example.com/cores>4,example.com/cores<9", true),
            ("example.com/cores>8", false),
            ("pool>1", false),
            ("blank=", true),
            ("blank in ()", true),
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.matches(&labels), expected, "{text}");
            assert_eq!(selector.to_string().parse(), Ok(selector), "{text} does not round-trip through Display");
        }
    }

    #[test]
    fn rejects_invalid_syntax() {
        for text in ["a=b,", ",", "a b", "a in b", "a in (b", "a=b=c", "=b", "!a=b", "a>x", "A.B/c", "a/b/c", "-a"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
