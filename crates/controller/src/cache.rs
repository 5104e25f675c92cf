//! The cluster as the watches have told it, and how far each can be trusted.

use crate::{Error, Monitor, now};
use cluster::{Cluster, Keyed, Kind, Object, Pod};
use ingest::protobuf::Change;
use std::{collections::BTreeMap, sync::Arc};
use tokio::time::Instant;
use tracing::warn;

#[derive(Default)]
pub(crate) struct Cache {
    pub(crate) cluster: Cluster,
    pub(crate) reflectors: BTreeMap<Kind, Health>,
    /// Kept only while a cycle is evicting.
    pub(crate) changes: Option<Changes>,
    /// Takes the objects of a list, as JSON, in place of the cluster.
    pub(crate) export: Option<Export>,
    /// Set in a process that removes scheduling gates. Its nominations are told of each pod.
    pub(crate) gate_monitor: Option<Arc<Monitor>>,
}

type Export = Box<dyn FnMut(&[u8])>;

#[derive(Clone, Debug)]
pub(crate) enum Health {
    Listing,
    /// The cache had every change up to this time.
    Watching {
        complete_until: Instant,
    },
    Broken(Error),
    /// Requests are denied, but not yet for longer than an API server takes to start.
    AwaitingAuthorization,
    /// An optional kind that may not be read.
    Denied,
    /// An optional kind that the API server does not have.
    NotServed,
}

#[derive(Default)]
pub(crate) struct Changes {
    /// Each as it was and as it is.
    pub(crate) pods: Vec<[Option<Arc<Pod>>; 2]>,
    /// Something changed that may bear on any decision, such as a node's taints or a namespace's labels.
    pub(crate) structure: bool,
    /// Something changed that may bear on a prediction.
    pub(crate) details: bool,
}

impl Cache {
    pub(crate) fn apply_change(&mut self, kind: Kind, change: Change) {
        if let (Some(monitor), Change::Apply(Object::Pod(pod))) = (&self.gate_monitor, &change) {
            let mut nominations = monitor.nominations();
            if pod.nomination_gate().is_some() || !nominations.is_idle() {
                nominations.observe_pod(
                    pod,
                    self.cluster.pods.get(&pod.key).is_none_or(|old| old.uid != pod.uid),
                    now(),
                );
                if pod.nomination_gate().is_some() || !nominations.results.is_empty() {
                    monitor.nomination_changed.notify_one();
                }
            }
        }
        let (key, new) = match change {
            Change::Export(json) => return self.export.iter_mut().for_each(|export| export(&json)),
            Change::Apply(object) if self.changes.is_none() => return self.cluster.apply(object),
            Change::Apply(object) => (object.key().clone(), Some(object)),
            Change::Remove(key) => (key, None),
            Change::Unreadable { key, cause, placeholder } => {
                warn!(kind = kind.name(), object = %key, err = cause, "Failed to decode an object, so it is skipped");
                (key, placeholder)
            }
        };
        if let Some(changes) = &mut self.changes {
            changes.record_change(self.cluster.get(kind, &key), new.clone());
        }
        match new {
            Some(object) => self.cluster.apply(object),
            None => self.cluster.remove(kind, &key),
        }
    }

    /// Makes the rest of the cycle predict its destinations.
    pub(crate) fn stop_nominating(&mut self) {
        self.cluster.is_nomination_unavailable = true;
        self.changes.iter_mut().for_each(|changes| changes.structure = true);
    }

    pub(crate) fn end_list(&mut self, kind: Kind) {
        self.cluster.end_relist(kind);
        self.changes.iter_mut().for_each(|changes| changes.structure = true);
    }

    pub(crate) fn list_denied_kinds(&self) -> Vec<Kind> {
        self.reflectors.iter().filter(|(_, health)| matches!(health, Health::Denied)).map(|(&kind, _)| kind).collect()
    }

    /// A kind of which some change before a time may be missing.
    pub(crate) fn find_stale_kind(&self, time: Option<Instant>) -> Option<(Kind, &Health)> {
        let is_behind = |health: &Health| match health {
            Health::Watching { complete_until } => time.is_some_and(|time| *complete_until < time),
            Health::Denied | Health::NotServed => false,
            Health::Listing | Health::Broken(_) | Health::AwaitingAuthorization => true,
        };
        let behind =
            self.reflectors.iter().filter(|(_, health)| is_behind(health)).map(|(&kind, health)| (kind, health));
        // An error explains the most, and a missing permission most of all.
        behind.min_by_key(|(_, health)| match health {
            Health::Broken(Error::Forbidden { .. }) => 0,
            Health::AwaitingAuthorization => 1,
            Health::Broken(_) => 2,
            _ => 3,
        })
    }
}

impl Changes {
    fn record_change(&mut self, old: Option<Object>, new: Option<Object>) {
        let pod = |object| if let Some(Object::Pod(pod)) = object { Some(pod) } else { None };
        match (&old, &new) {
            _ if old == new => {}
            (Some(Object::Pod(_)), _) | (_, Some(Object::Pod(_))) => self.pods.push([pod(old), pod(new)]),
            (Some(Object::Node(old)), Some(Object::Node(new))) if old.equals_ignoring_images(new) => {}
            // The API server holds each eviction against the budget's newest status itself.
            (Some(Object::PodDisruptionBudget(old)), Some(Object::PodDisruptionBudget(new))) => {
                self.structure |= old.selector != new.selector;
            }
            _ => match old.or(new) {
                Some(
                    Object::Node(_) | Object::Namespace(_) | Object::PodDisruptionBudget(_) | Object::PriorityClass(_),
                ) => {
                    self.structure = true;
                }
                _ => self.details = true,
            },
        }
    }
}
