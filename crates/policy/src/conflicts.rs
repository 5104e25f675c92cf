//! Strategies that are known to undo each other's work.

use crate::{diagnostic::Cursor, profile::Profile};
use cluster::{Operator, Selector};

const PACKING_STRATEGIES: [&str; 2] = ["HighNodeUtilization", "ConsolidateNodes"];
const SPREADING_STRATEGIES: [&str; 2] = ["LowNodeUtilization", "RemoveDuplicates"];

/// Warns about each packing strategy that shares nodes with a spreading one. `cursor` points to `profiles`.
pub(crate) fn warn_about_conflicts(profiles: &[Profile], cursor: &mut Cursor) {
    let list_active_profiles = || profiles.iter().enumerate().filter(|(_, profile)| !profile.dry_run);
    let find_strategies = |names: [&'static str; 2]| {
        list_active_profiles().flat_map(move |(index, profile)| {
            let enabled = profile.strategies.iter().map(|strategy| strategy.name());
            enabled.filter(move |name| names.contains(name)).map(move |name| (index, profile, name))
        })
    };
    for (index, packing, packer) in find_strategies(PACKING_STRATEGIES) {
        let shares_nodes = |other: &Profile| !are_disjoint(&packing.node_selector, &other.node_selector);
        for (_, spreading, spreader) in
            find_strategies(SPREADING_STRATEGIES).filter(|(_, other, _)| shares_nodes(other))
        {
            cursor.item(index).key("plugins").key("balance").warn(format!(
                "{packer} packs pods, and {spreader} of profile {:?} spreads them on the same nodes: remove one, or \
                 give their profiles a `nodeSelector` each",
                spreading.name
            ));
        }
    }
}

/// Returns true if a pair of requirements proves that no node matches both selectors.
fn are_disjoint(first: &Selector, second: &Selector) -> bool {
    let contradicts = |one: &Operator, other: &Operator| match (one, other) {
        (Operator::In(values), _) => !values.iter().any(|value| other.matches(Some(value))),
        (Operator::Exists, Operator::DoesNotExist) => true,
        _ => false,
    };
    first.requirements().iter().any(|a| {
        let mut same_key = second.requirements().iter().filter(|b| b.key == a.key);
        same_key.any(|b| contradicts(&a.test, &b.test) || contradicts(&b.test, &a.test))
    })
}
