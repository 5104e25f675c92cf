//! Label selectors, in one normal form for all of Kubernetes' selector syntaxes.

use crate::{InternedString, Labeled, Labels};
use std::fmt;

/// A selector operator with its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Operator {
    /// The label has one of the values.
    In(Box<[InternedString]>),
    /// The label is absent, or has none of the values.
    NotIn(Box<[InternedString]>),
    /// The label is present.
    Exists,
    /// The label is absent.
    DoesNotExist,
    /// `Gt`: the label is a greater integer.
    Above(i64),
    /// `Lt`: the label is a smaller integer.
    Below(i64),
}

impl Operator {
    /// Whether a label's `value` satisfies the operator. `None` is an absent label.
    #[inline]
    pub fn matches(&self, value: Option<&InternedString>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Requirement {
    /// The label key.
    pub key: InternedString,
    /// The condition on the label's value.
    pub test: Operator,
}

/// Why a selector is invalid.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SelectorError {
    /// The operator is unknown.
    #[error("{0:?} is not an operator: use In, NotIn, Exists or DoesNotExist")]
    Operator(String),
    /// `In` or `NotIn` has no values.
    #[error("{0} needs at least one value")]
    NeedsValues(String),
    /// `Exists` or `DoesNotExist` has values.
    #[error("{0} takes no values")]
    TakesNoValues(String),
    /// `Gt` or `Lt` does not have exactly one integer.
    #[error("{0} needs one whole number")]
    NeedsNumber(String),
    /// The label key is invalid.
    #[error(
        "{0:?} is not a label key: use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each \
         end, after an optional DNS name and '/'"
    )]
    NamespacedName(String),
    /// The label value is invalid.
    #[error(
        "{0:?} is not a label value: use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
    )]
    Value(String),
    /// A clause of a selector string cannot be parsed.
    #[error("cannot read {0:?}: write key, !key, key=value, key!=value, key in (a,b), key notin (a,b), key>1 or key<1")]
    Syntax(String),
}

impl Requirement {
    /// Returns the requirement `key=value`.
    pub fn equals(key: InternedString, value: InternedString) -> Self {
        Self { key, test: Operator::In(Box::new([value])) }
    }

    /// Converts one entry of `matchExpressions`. Only node selectors may use `Gt` and `Lt`.
    pub fn new(key: &str, operator: &str, values: &[impl AsRef<str>]) -> Result<Self, SelectorError> {
        let build_value_set = || {
            let mut set: Vec<InternedString> = values.iter().map(|value| value.as_ref().into()).collect();
            set.sort_unstable();
            set.dedup();
            if set.is_empty() { Err(SelectorError::NeedsValues(operator.into())) } else { Ok(set.into()) }
        };
        let parse_bound = || match values {
            [value] if let Ok(number) = value.as_ref().parse() => Ok(number),
            _ => Err(SelectorError::NeedsNumber(operator.into())),
        };
        let test = match operator {
            "In" => Operator::In(build_value_set()?),
            "NotIn" => Operator::NotIn(build_value_set()?),
            "Exists" | "DoesNotExist" if !values.is_empty() => {
                return Err(SelectorError::TakesNoValues(operator.into()));
            }
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            "Gt" => Operator::Above(parse_bound()?),
            "Lt" => Operator::Below(parse_bound()?),
            other => return Err(SelectorError::Operator(other.into())),
        };
        Ok(Self { key: key.into(), test })
    }

    /// Returns an error if the key or a value is not valid for a label.
    pub fn validated(self) -> Result<Self, SelectorError> {
        let (prefix, name) = self.key.split_once('/').map_or((None, &*self.key), |(prefix, name)| (Some(prefix), name));
        if !is_label_name(name) || !prefix.is_none_or(is_dns_name) {
            return Err(SelectorError::NamespacedName(self.key.to_string()));
        }
        if let Operator::In(values) | Operator::NotIn(values) = &self.test
            && let Some(bad) = values.iter().find(|value| !value.is_empty() && !is_label_name(value))
        {
            return Err(SelectorError::Value(bad.to_string()));
        }
        Ok(self)
    }
}

fn is_word(text: &str, at_end: fn(char) -> bool, inside: &str) -> bool {
    text.starts_with(at_end) && text.ends_with(at_end) && text.chars().all(|c| at_end(c) || inside.contains(c))
}

fn is_label_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_dns_name(text: &str) -> bool {
    text.len() <= 253
        && text.split('.').all(|part| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-"))
}

/// A conjunction of requirements. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Selector(Box<[Requirement]>);

impl Selector {
    /// Returns a selector that matches nothing, like a null selector in a pod or a PodDisruptionBudget.
    pub fn nothing() -> Self {
        Self(Box::new([Requirement { key: InternedString::default(), test: Operator::In(Box::new([])) }]))
    }

    /// Returns a selector that requires each of `labels`.
    pub fn from_labels(labels: &Labels) -> Self {
        labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone())).collect()
    }

    /// Whether `subject` meets every requirement.
    #[inline]
    pub fn matches(&self, subject: &impl Labeled) -> bool {
        self.0.iter().all(|requirement| requirement.test.matches(subject.label(&requirement.key)))
    }

    /// Returns the requirements, sorted and deduplicated.
    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    /// Whether there are no requirements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether some requirement is about the label `key`.
    pub fn has_key(&self, key: &InternedString) -> bool {
        self.0.iter().any(|requirement| requirement.key == *key)
    }

    /// Returns the key and values of each `In` requirement, which a label index can evaluate.
    pub fn get_indexable_requirements(&self) -> impl Iterator<Item = (&InternedString, &[InternedString])> {
        self.0.iter().filter_map(|requirement| match &requirement.test {
            Operator::In(values) => Some((&requirement.key, &**values)),
            _ => None,
        })
    }

    /// Returns this selector extended with `requirements`.
    pub fn and(&self, more: impl IntoIterator<Item = Requirement>) -> Self {
        self.0.iter().cloned().chain(more).collect()
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut requirements: Vec<_> = requirements.into_iter().collect();
        requirements.sort_unstable();
        requirements.dedup();
        Self(requirements.into())
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |values: &[InternedString]| values.iter().map(|value| &**value).collect::<Vec<_>>().join(",");
        for (position, Requirement { key, test }) in self.0.iter().enumerate() {
            f.write_str(if position == 0 { "" } else { "," })?;
            match test {
                Operator::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
                Operator::In(values) => write!(f, "{key} in ({})", list(values)),
                Operator::NotIn(values) => write!(f, "{key} notin ({})", list(values)),
                Operator::Exists => write!(f, "{key}"),
                Operator::DoesNotExist => write!(f, "!{key}"),
                Operator::Above(bound) => write!(f, "{key}>{bound}"),
                Operator::Below(bound) => write!(f, "{key}<{bound}"),
            }?;
        }
        Ok(())
    }
}
