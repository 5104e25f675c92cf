//! Adds and removes managed taints. Each patch tests its preconditions, so no other taint is modified.

use crate::{
    Api, Error,
    informers::Informers,
    json_patch::{JSON_PATCH, PatchOperation},
};
use cluster::{InternedString, MANAGED_TAINT_KEY, ManagedTaint, NamespacedName, Node};
use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::Taint;
use planner::{RemovalCause, TaintAddition, TaintRemoval};
use serde_json::json;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;
use tracing::info;

/// A patch fails its `test` operation if the node's taints are newer than the cache.
const MAX_PATCH_ATTEMPTS: u32 = 3;
const MAX_CONCURRENT_PATCHES: usize = 16;
const TAINTS_PATH: &str = "/spec/taints";

pub(crate) struct TaintManager<'a> {
    pub(crate) api: &'a Api,
    pub(crate) informers: &'a Informers,
    pub(crate) owner: InternedString,
    pub(crate) stop: &'a CancellationToken,
}

impl TaintManager<'_> {
    pub(crate) async fn add_taint(&self, addition: &TaintAddition, strategy: &str) -> Result<(), Error> {
        let taint = ManagedTaint::build_taint(addition.purpose, addition.until, &self.owner);
        let taint = Taint {
            key: MANAGED_TAINT_KEY.to_owned(),
            value: Some(taint.value.to_string()),
            effect: format!("{:?}", taint.effect),
            time_added: None,
        };
        let patch = |node: &Node| match node.taints.is_empty() {
            _ if node.managed_taint.is_some() => None,
            true => Some(vec![
                PatchOperation::Test { path: TAINTS_PATH.to_owned(), value: json!(null) },
                PatchOperation::Add { path: TAINTS_PATH.to_owned(), value: json!([taint]) },
            ]),
            false => Some(vec![PatchOperation::Add { path: format!("{TAINTS_PATH}/-"), value: json!(taint) }]),
        };
        if self.patch_node(&addition.node, patch).await? {
            info!(node = &*addition.node, purpose = addition.purpose.name(), strategy, "Added taint");
        }
        Ok(())
    }

    /// Skips another installation's taint unless it has expired.
    pub(crate) async fn remove_due_taints(&self, removals: &[TaintRemoval]) -> Result<(), Error> {
        let remove = async |TaintRemoval { node, cause }: &TaintRemoval| {
            let is_removable = |taint: &ManagedTaint| taint.owner == self.owner || *cause == RemovalCause::Expired;
            self.remove_taint(node, is_removable, &cause.to_string()).await
        };
        run_concurrently(removals.iter().map(remove)).await
    }

    /// Removes every taint that `is_removable` selects, whether or not it is due.
    pub(crate) async fn remove_taints(
        &self,
        is_removable: impl Fn(&ManagedTaint) -> bool,
        reason: &str,
    ) -> Result<(), Error> {
        let nodes = self.list_tainted_nodes(&is_removable);
        run_concurrently(nodes.iter().map(|node| self.remove_taint(node, &is_removable, reason))).await
    }

    pub(crate) fn list_tainted_nodes(&self, is_selected: impl Fn(&ManagedTaint) -> bool) -> Vec<InternedString> {
        let cache = self.informers.cache();
        let nodes = cache.cluster.nodes.iter().filter(|node| node.managed_taint.as_deref().is_some_and(&is_selected));
        nodes.map(|node| node.name.clone()).collect()
    }

    async fn remove_taint(
        &self,
        node: &str,
        is_removable: impl Fn(&ManagedTaint) -> bool,
        reason: &str,
    ) -> Result<(), Error> {
        let patch = |node: &Node| {
            let taint = node.managed_taint.as_ref().filter(|taint| is_removable(taint))?;
            let (value, index) = &taint.raw;
            let path = format!("{TAINTS_PATH}/{index}");
            Some(vec![
                PatchOperation::Test { path: format!("{path}/value"), value: json!(**value) },
                PatchOperation::Remove { path },
            ])
        };
        if self.patch_node(node, patch).await? {
            info!(node, reason, "Removed taint");
        }
        Ok(())
    }

    /// Waits until the cache shows the patch. Returns false if there was nothing to patch.
    async fn patch_node(
        &self,
        name: &str,
        build_patch: impl Fn(&Node) -> Option<Vec<PatchOperation>>,
    ) -> Result<bool, Error> {
        let mut attempt_count = 0;
        loop {
            // At shutdown there is no time for the rate limit, nor to wait for the watch.
            self.stop.run_until_cancelled(self.api.acquire_write_permit()).await;
            let Some((patch, before)) = self.get_node(name).and_then(|node| Some((build_patch(&node)?, node))) else {
                return Ok(false);
            };
            let result = self.api.patch("patch nodes", &format!("/api/v1/nodes/{name}"), JSON_PATCH, &patch).await;
            attempt_count += 1;
            match result {
                Err(error) if error.code() == Some(404) => return Ok(false),
                Err(error) if matches!(error.code(), Some(409 | 422)) && attempt_count < MAX_PATCH_ATTEMPTS => {
                    self.wait_for_node(name, |node| {
                        node.taints != before.taints || node.managed_taint != before.managed_taint
                    })
                    .await;
                }
                other => {
                    other?;
                    self.stop
                        .run_until_cancelled(
                            self.wait_for_node(name, |node| node.managed_taint != before.managed_taint),
                        )
                        .await;
                    return Ok(true);
                }
            }
        }
    }

    async fn wait_for_node(&self, name: &str, has_changed: impl Fn(&Node) -> bool) {
        self.informers.wait_for_write(|| self.get_node(name).is_none_or(|node| has_changed(&node))).await;
    }

    fn get_node(&self, name: &str) -> Option<Arc<Node>> {
        self.informers.cache().cluster.nodes.get(&NamespacedName::cluster_scoped(name)).cloned()
    }
}

/// Returns the first error. It continues after one, unless RBAC denies the patches.
async fn run_concurrently(patches: impl Iterator<Item: Future<Output = Result<(), Error>>>) -> Result<(), Error> {
    let (mut results, mut first_error) = (stream::iter(patches).buffer_unordered(MAX_CONCURRENT_PATCHES), Ok(()));
    while let Some(result) = results.next().await {
        if matches!(result, Err(Error::Forbidden { .. })) {
            return result;
        }
        first_error = first_error.and(result);
    }
    first_error
}
