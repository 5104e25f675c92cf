//! The media types of patches, and the operations of JSON Patch (RFC 6902).

use serde::Serialize;
use serde_json::Value;

pub(crate) const STRATEGIC_MERGE_PATCH: &str = "application/strategic-merge-patch+json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub(crate) enum PatchOperation {
    /// A null `value` tests that `path` is absent.
    Test {
        path: String,
        value: Value,
    },
    Add {
        path: String,
        value: Value,
    },
    /// It fails if `path` is absent.
    Remove {
        path: String,
    },
}
