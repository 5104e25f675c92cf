//! The ResourceQuota type.

use super::{
    field::Text,
    meta::{ObjectMeta, ResourceList},
};

wire! {
    struct ResourceQuota {
        1 => metadata: ObjectMeta,
        2 => spec: ResourceQuotaSpec,
        3 => status: ResourceQuotaStatus,
    }

    struct ResourceQuotaSpec {
        2 => scopes: Vec<Text>,
        3 => scope_selector: ScopeSelector,
    }

    struct ScopeSelector {
        1 => match_expressions: Vec<ScopeRequirement>,
    }

    struct ScopeRequirement {
        1 => scope_name: Text,
        2 => operator: Text,
        3 => values: Vec<Text>,
    }

    struct ResourceQuotaStatus {
        1 => hard: ResourceList,
        2 => used: ResourceList,
    }
}
