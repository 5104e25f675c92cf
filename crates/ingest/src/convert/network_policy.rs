//! Converts NetworkPolicies.

use super::{error::Invalid, rules::convert_selector};
use crate::wire::network_policy as wire;
use cluster::{NamespacedName, NetworkPolicy, POD_TEMPLATE_HASH};

pub(super) fn convert(
    key: NamespacedName,
    wire::NetworkPolicy { spec, .. }: wire::NetworkPolicy,
) -> Result<NetworkPolicy, Invalid> {
    let peers = spec.ingress.iter().flat_map(|rule| &rule.from).chain(spec.egress.iter().flat_map(|rule| &rule.to));
    let peer_selectors = peers.map(|peer| (&peer.pod_selector, peer.namespace_selector.is_some()));
    let (mut local, mut cross_namespace) = (Vec::new(), Vec::new());
    for (selector, is_cross_namespace) in peer_selectors.chain([(&spec.pod_selector, false)]) {
        let selector = convert_selector(Some(selector))?;
        if selector.has_key(&POD_TEMPLATE_HASH) {
            if is_cross_namespace { &mut cross_namespace } else { &mut local }.push(selector);
        }
    }
    Ok(NetworkPolicy { key, local_selectors: local.into(), cross_namespace_selectors: cross_namespace.into() })
}
