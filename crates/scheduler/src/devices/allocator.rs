//! Searches one node's devices for an allocation that satisfies a pod's claims.

use super::inventory::{DeviceId, DeviceInventory, DeviceMatch};
use cluster::{DeviceClaim, Interned};
use std::rc::Rc;

/// How many choices one search may try. Past that, the node counts as unsuitable.
const MAX_STEP_COUNT: usize = 10_000;
/// The API's limit for one ResourceClaim.
const MAX_DEVICES_PER_CLAIM: usize = 32;

/// One request of a claim, with its selectors evaluated.
#[derive(Clone)]
pub(crate) struct ResolvedRequest {
    claim: Interned<DeviceClaim>,
    /// Distinguishes two claims with equal specs.
    claim_index: usize,
    /// The indexes of the claim's `matched_attributes` that apply.
    constraints: Vec<usize>,
    /// The matches and the count of each alternative.
    pub(crate) alternatives: Vec<(Rc<[DeviceMatch]>, Option<u32>)>,
}

/// Appends the requests of `claim`. The error names what is not modelled or is missing.
pub(crate) fn resolve_claim(
    inventory: &DeviceInventory,
    claim: &Interned<DeviceClaim>,
    requests: &mut Vec<ResolvedRequest>,
) -> Result<(), &'static str> {
    if let Some(field) = claim.unmodelled_field {
        return Err(field);
    }
    let claim_index = requests.last().map_or(0, |last| last.claim_index + 1);
    for (name, alternatives) in &claim.requests {
        let applies = |&index: &usize| {
            let (_, names) = &claim.matched_attributes[index];
            names.is_empty() || names.contains(name)
        };
        let constraints: Vec<_> = (0..claim.matched_attributes.len()).filter(applies).collect();
        // One node whose devices differ makes the scheduler fail the pod on all nodes.
        if !constraints.is_empty() && alternatives.iter().any(|request| request.count.is_none()) {
            return Err("allocationMode All with a constraint");
        }
        let alternatives =
            alternatives.iter().map(|request| inventory.get_matches(request).map(|matches| (matches, request.count)));
        requests.push(ResolvedRequest {
            claim: claim.clone(),
            claim_index,
            constraints,
            alternatives: alternatives.collect::<Result<_, _>>()?,
        });
    }
    Ok(())
}

/// Takes devices for `requests` out of `free`, which lists some of `node_devices`. Returns false if there are too few.
pub(crate) fn allocate(
    inventory: &DeviceInventory,
    requests: &[ResolvedRequest],
    node_devices: &[DeviceId],
    free: &mut Vec<DeviceId>,
) -> bool {
    let mut search = Search { inventory, requests, node_devices, free, chosen: Vec::new(), step_count: 0 };
    let has_succeeded = search.satisfy_requests(0);
    let chosen = search.chosen;
    free.retain(|id| chosen.iter().all(|(_, other)| other != id));
    has_succeeded
}

struct Search<'a, 'c> {
    inventory: &'a DeviceInventory<'c>,
    requests: &'a [ResolvedRequest],
    node_devices: &'a [DeviceId],
    free: &'a [DeviceId],
    /// The index of a request, and a device for it.
    chosen: Vec<(usize, DeviceId)>,
    step_count: usize,
}

impl Search<'_, '_> {
    /// Satisfies the requests from `index` on.
    fn satisfy_requests(&mut self, index: usize) -> bool {
        let Some(request) = self.requests.get(index) else { return true };
        request.alternatives.iter().any(|(matches, count)| {
            let is_candidate =
                |&&id: &&DeviceId| matches[id] == DeviceMatch::Yes && self.chosen.iter().all(|&(_, other)| other != id);
            let candidates: Vec<_> = self.free.iter().filter(is_candidate).copied().collect();
            let count_all = || self.node_devices.iter().filter(|&&id| matches[id] != DeviceMatch::No).count();
            let count = count.map_or_else(count_all, |count| count as usize);
            (1..=MAX_DEVICES_PER_CLAIM).contains(&count) && self.choose_devices(index, &candidates, count)
        })
    }

    /// Chooses `count` of `candidates` for the request at `index`, and then satisfies the later requests.
    fn choose_devices(&mut self, index: usize, candidates: &[DeviceId], count: usize) -> bool {
        if count == 0 {
            return self.satisfy_requests(index + 1);
        }
        for first in 0..(candidates.len() + 1).saturating_sub(count) {
            self.step_count += 1;
            if self.step_count > MAX_STEP_COUNT {
                break;
            } else if self.meets_constraints(index, candidates[first]) {
                self.chosen.push((index, candidates[first]));
                if self.choose_devices(index, &candidates[first + 1..], count - 1) {
                    return true;
                }
                self.chosen.pop();
            }
        }
        false
    }

    fn meets_constraints(&self, index: usize, id: DeviceId) -> bool {
        let request = &self.requests[index];
        request.constraints.iter().all(|constraint| {
            let (name, _) = &request.claim.matched_attributes[*constraint];
            let shares_constraint = |other: &ResolvedRequest| {
                other.claim_index == request.claim_index && other.constraints.contains(constraint)
            };
            let earlier = self.chosen.iter().find(|&&(other, _)| shares_constraint(&self.requests[other]));
            let value = self.inventory.get_attribute(id, name);
            value.is_some() && earlier.is_none_or(|&(_, other)| self.inventory.get_attribute(other, name) == value)
        })
    }
}
