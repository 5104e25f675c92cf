//! The cache and the reflectors that fill it.

use crate::{
    Api, Error, Monitor,
    cache::{Cache, Health},
    needs::{Need, describe_denials, get_rbac_name},
    reflector::{InformerState, Reflector},
};
use cluster::{Kind, Store, Usage};
use policy::Policy;
use std::{
    cell::{Ref, RefMut},
    collections::BTreeMap,
    rc::Rc,
    sync::Arc,
    time::Duration,
};
use tokio::{
    sync::{Notify, watch},
    task::{JoinSet, spawn_local},
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;

/// The cache counts as current while it is known to have been complete this recently.
const MAX_CACHE_AGE: Duration = Duration::from_secs(5);
pub(crate) const OBSERVED_WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Informers {
    shared: Rc<InformerState>,
    reflectors: BTreeMap<Kind, (Need, AbortOnDropHandle<()>)>,
}

impl Informers {
    pub(crate) fn new(api: &Api, monitor: Arc<Monitor>) -> Self {
        let shared = InformerState {
            api: api.clone(),
            monitor,
            cache: Default::default(),
            changed: Notify::new(),
            busy: watch::Sender::new(false),
            authorized_since: Default::default(),
        };
        Self { shared: Rc::new(shared), reflectors: BTreeMap::new() }
    }

    /// Returns a handle to the same cache, which owns no watch.
    pub(crate) fn share(&self) -> Self {
        Self { shared: self.shared.clone(), reflectors: BTreeMap::new() }
    }

    pub(crate) fn api(&self) -> &Api {
        &self.shared.api
    }

    pub(crate) fn monitor(&self) -> &Monitor {
        &self.shared.monitor
    }

    pub(crate) fn set_usage(&self, nodes: Store<Usage>, pods: Store<Usage>) {
        let cluster = &mut self.cache_mut().cluster;
        (cluster.node_usage, cluster.pod_usage) = (nodes, pods);
    }

    pub(crate) fn cache(&self) -> Ref<'_, Cache> {
        self.shared.cache.borrow()
    }

    pub(crate) fn cache_mut(&self) -> RefMut<'_, Cache> {
        self.shared.cache.borrow_mut()
    }

    /// Lists each kind in `needs` once, without a watch.
    pub(crate) async fn list_once(&self, needs: BTreeMap<Kind, Need>) -> Result<(), Error> {
        let mut lists = JoinSet::new();
        for (kind, need) in needs {
            let reflector = Reflector::new(&self.shared, kind, need);
            lists.spawn_local(async move { reflector.list_once().await });
        }
        while let Some(Ok(result)) = lists.join_next().await {
            result?;
        }
        Ok(())
    }

    /// Lists the kinds that `policy` needs once, without a watch.
    pub(crate) async fn list_policy_kinds(&self, policy: &Policy) -> Result<(), Error> {
        let mut listed = BTreeMap::new();
        loop {
            let mut needs = policy.get_watched_kinds(&self.cache().cluster);
            needs.retain(|kind, _| !listed.contains_key(kind));
            if needs.is_empty() {
                return Ok(());
            }
            listed.extend(needs.clone());
            self.list_once(needs).await?;
        }
    }

    /// Watches the kinds that `policy` needs, and waits until the cache is current.
    pub(crate) async fn sync_policy_kinds(&mut self, policy: &Policy, time_limit: Duration) -> Result<(), Error> {
        self.set_busy(true);
        let mut needs = policy.get_watched_kinds(&self.cache().cluster);
        loop {
            self.watch_kinds(needs.clone());
            self.wait_for_cache_sync(time_limit).await?;
            let more_needs = policy.get_watched_kinds(&self.cache().cluster);
            if more_needs.keys().all(|kind| needs.contains_key(kind)) {
                return Ok(());
            }
            needs.extend(more_needs);
        }
    }

    /// Records the server's version and the missing permissions in the cache. Returns a notice about those, if any.
    pub(crate) async fn review_server(&self, is_patch_denied: bool) -> Option<String> {
        self.read_version().await;
        let mut cache = self.cache_mut();
        (cache.cluster.unreadable_kinds, cache.cluster.is_patch_denied) = (cache.list_denied_kinds(), is_patch_denied);
        describe_denials(&cache.cluster.unreadable_kinds, is_patch_denied)
    }

    /// Watches the kinds in `needs`, and removes all other kinds from the cache.
    pub(crate) fn watch_kinds(&mut self, needs: BTreeMap<Kind, Need>) {
        let mut cache = self.shared.cache.borrow_mut();
        for (kind, _) in self.reflectors.extract_if(.., |kind, (need, _)| needs.get(kind) != Some(need)) {
            cache.cluster.clear(kind);
            cache.reflectors.remove(&kind);
        }
        for (kind, need) in needs {
            self.reflectors.entry(kind).or_insert_with(|| {
                cache.reflectors.insert(kind, Health::Listing);
                (
                    need,
                    AbortOnDropHandle::new(spawn_local(Reflector::new(&self.shared, kind, need).run_list_and_watch())),
                )
            });
        }
    }

    /// One score depends on the server version. If the request fails, the last known version is kept.
    async fn read_version(&self) {
        if let Ok(version) = self.shared.api.get::<serde_json::Value>("get /version", "/version").await {
            // Managed clusters say "34+".
            let minor = version["minor"].as_str().and_then(|minor| minor.trim_end_matches('+').parse().ok());
            self.cache_mut().cluster.minor_version = minor;
        }
    }

    /// While `busy` is true, watches restart every few seconds to verify that the cache is current.
    pub(crate) fn set_busy(&self, busy: bool) {
        self.shared.busy.send_replace(busy);
    }

    /// Waits for any change, for at most `time_limit`.
    pub(crate) async fn wait_for_change(&self, time_limit: Duration) {
        let _ = timeout(time_limit, self.shared.changed.notified()).await;
    }

    /// Waits until the cache shows one of our own writes. Returns false after `OBSERVED_WRITE_TIMEOUT`.
    pub(crate) async fn wait_for_write(&self, is_observed: impl Fn() -> bool) -> bool {
        let started_at = Instant::now();
        while !is_observed() {
            if started_at.elapsed() >= OBSERVED_WRITE_TIMEOUT {
                return false;
            }
            self.wait_for_change(OBSERVED_WRITE_TIMEOUT / 10).await;
        }
        true
    }

    /// Waits until the cache is current. A list in progress does not count against `time_limit`.
    pub(crate) async fn wait_for_cache_sync(&self, time_limit: Duration) -> Result<(), Error> {
        let mut since = Instant::now();
        loop {
            self.monitor().beat(Duration::ZERO);
            match self.cache().find_stale_kind(Instant::now().checked_sub(MAX_CACHE_AGE)) {
                None => return Ok(()),
                Some((_, Health::Broken(error))) if matches!(error.code(), Some(401 | 403)) => {
                    return Err(error.clone());
                }
                Some((_, Health::Listing | Health::AwaitingAuthorization)) => since = Instant::now(),
                Some(_) if since.elapsed() < time_limit => {}
                Some((_, Health::Broken(error))) => return Err(error.clone()),
                Some((kind, _)) => {
                    return Err(Error::Stale {
                        waited: time_limit,
                        cause: format!("the watch of {} is behind", get_rbac_name(kind)),
                    });
                }
            }
            self.wait_for_change(Duration::from_millis(250)).await;
        }
    }
}
