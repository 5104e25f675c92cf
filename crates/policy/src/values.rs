//! Value types that several parts of the policy share, and that need validation beyond their JSON type.

use crate::diagnostic::Cursor;
use cluster::{Requirement, Selector, SelectorError, duration};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value as Json;
use std::{borrow::Cow, collections::BTreeMap, fmt, ops::Deref, time::Duration};

/// Checks `value` against the schema's `format` by deserializing it.
pub(crate) fn check_format(format: &str, value: impl FnOnce() -> Json) -> Result<(), String> {
    fn try_deserialize<T: DeserializeOwned>(value: Json) -> Result<(), String> {
        serde_json::from_value::<T>(value).map(drop).map_err(|error| error.to_string())
    }
    let check_range = |check: fn(Json) -> Result<(), String>, value: Json| {
        check(value.clone()).map_err(|_| format!("{value} is out of range for {format}"))
    };
    match format {
        "int32" => check_range(try_deserialize::<i32>, value()),
        "int64" => check_range(try_deserialize::<i64>, value()),
        "uint32" => check_range(try_deserialize::<u32>, value()),
        "go-duration" => try_deserialize::<GoDuration>(value()),
        "selector" => try_deserialize::<SelectorText>(value()),
        "count-or-percent" => try_deserialize::<CountOrPercent>(value()),
        "labels" => try_deserialize::<MatchLabels>(value()),
        "label-expression" => try_deserialize::<Expression>(value()),
        "node-expression" => try_deserialize::<NodeExpression>(value()),
        _ => Ok(()),
    }
}

/// Returns the suffix of a type error message that shows an example of the schema's `format`.
pub(crate) fn get_format_hint(schema: &Json) -> Option<&'static str> {
    match schema["format"].as_str()? {
        "go-duration" => Some(": write a duration such as 90s, 5m or 1h30m"),
        "selector" => Some(": write a selector such as \"pool=web,!spot\""),
        _ => None,
    }
}

/// Rewrites the `oneOf` that schemars generates for documented unit variants as a plain `enum`, which the schema check
/// expects. An explicit `enum` is kept.
pub(crate) fn collapse_variants_to_enum(schema: &mut Schema) {
    let Some(Json::Array(variants)) = schema.remove("oneOf") else { return };
    schema.insert("type".to_owned(), "string".into());
    if schema.get("enum").is_none() {
        schema.insert("enum".to_owned(), variants.iter().map(|variant| variant["const"].clone()).collect());
    }
}

/// Implements `JsonSchema` for `$type` as the schema of its serialized `$form`, tagged with `$format`.
macro_rules! impl_json_schema {
    ($type:ty, $format:literal, $form:ty) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                $format.into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let mut schema = <$form>::json_schema(generator);
                schema.insert("format".to_owned(), $format.into());
                schema
            }
        }
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct GoDuration(pub Duration);

impl_json_schema!(GoDuration, "go-duration", String);

impl TryFrom<String> for GoDuration {
    type Error = duration::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        duration::parse(&text).map(Self)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct SelectorText(pub Selector);

impl_json_schema!(SelectorText, "selector", String);

impl TryFrom<String> for SelectorText {
    type Error = SelectorError;

    fn try_from(text: String) -> Result<Self, SelectorError> {
        text.parse().map(Self)
    }
}

/// An absolute count, or a percentage of some total.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Json")]
pub enum CountOrPercent {
    /// An absolute count.
    Count(u32),
    /// A percentage from 0 to 100.
    Percent(u32),
}

impl CountOrPercent {
    /// Returns the count for `total`. A percentage is rounded down, and the result is at least 1.
    pub fn resolve(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count as usize,
            Self::Percent(percent) => total * percent as usize / 100,
        }
        .max(1)
    }

    /// Returns true for `0` and `"0%"`.
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }
}

impl fmt::Display for CountOrPercent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl TryFrom<Json> for CountOrPercent {
    type Error = String;

    fn try_from(value: Json) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|&percent| percent <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        }
        .ok_or_else(|| format!("{value} is neither a count such as 2 nor a percentage from \"0%\" to \"100%\""))
    }
}

impl JsonSchema for CountOrPercent {
    fn schema_name() -> Cow<'static, str> {
        "count-or-percent".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["integer", "string"], "format": "count-or-percent" })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
struct MatchLabels(Vec<Requirement>);

impl_json_schema!(MatchLabels, "labels", BTreeMap<String, String>);

impl TryFrom<BTreeMap<String, String>> for MatchLabels {
    type Error = SelectorError;

    fn try_from(labels: BTreeMap<String, String>) -> Result<Self, SelectorError> {
        let equality = |(key, value): (String, String)| Requirement::equals(key.into(), value.into()).validated();
        labels.into_iter().map(equality).collect::<Result<_, _>>().map(Self)
    }
}

block! {
    struct ExpressionFields {
        key: String,
        operator: String,
        values: Vec<String>,
    }

    struct SelectorFields {
        /// Labels that must all be present, with these values.
        match_labels: MatchLabels,
        /// Requirements that must all be met: a `key`, an `operator` (In, NotIn, Exists, DoesNotExist) and `values`.
        match_expressions: Vec<Expression>,
    }

    /// Selects namespaces by name. Set at most one key.
    pub struct Namespaces {
        /// Only these namespaces.
        pub include: Vec<String>,
        /// All but these namespaces.
        pub exclude: Vec<String>,
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "ExpressionFields")]
pub(crate) struct NodeExpression(pub(crate) Requirement);

impl_json_schema!(NodeExpression, "node-expression", ExpressionFields);

impl TryFrom<ExpressionFields> for NodeExpression {
    type Error = SelectorError;

    fn try_from(ExpressionFields { key, operator, values }: ExpressionFields) -> Result<Self, SelectorError> {
        Requirement::new(&key, &operator, &values).map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "ExpressionFields")]
struct Expression(Requirement);

impl_json_schema!(Expression, "label-expression", ExpressionFields);

impl TryFrom<ExpressionFields> for Expression {
    type Error = SelectorError;

    fn try_from(fields: ExpressionFields) -> Result<Self, SelectorError> {
        if matches!(fields.operator.as_str(), "Gt" | "Lt") {
            return Err(SelectorError::Operator(fields.operator));
        }
        NodeExpression::try_from(fields)?.0.validated().map(Self)
    }
}

/// A Kubernetes label selector. If omitted, it matches everything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "SelectorFields")]
pub struct LabelSelector(Selector);

impl_json_schema!(LabelSelector, "label-selector", SelectorFields);

impl From<SelectorFields> for LabelSelector {
    fn from(SelectorFields { match_labels, match_expressions }: SelectorFields) -> Self {
        Self(match_labels.0.into_iter().chain(match_expressions.into_iter().map(|expression| expression.0)).collect())
    }
}

impl Deref for LabelSelector {
    type Target = Selector;

    fn deref(&self) -> &Selector {
        &self.0
    }
}

impl Namespaces {
    /// Returns true if `namespace` is selected.
    pub fn contains(&self, namespace: &str) -> bool {
        let is_listed = |list: &[String]| list.iter().any(|name| name == namespace);
        (self.include.is_empty() || is_listed(&self.include)) && !is_listed(&self.exclude)
    }

    /// `args` points to the mapping that has the `namespaces` key.
    pub(crate) fn validate(&self, args: &mut Cursor) {
        args.key("namespaces")
            .forbid_both(("include", !self.include.is_empty()), ("exclude", !self.exclude.is_empty()));
    }
}
