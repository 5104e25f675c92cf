//! A single read of a cluster, held in memory for a plan or written as a snapshot.

use crate::{
    Api, Error,
    informers::Informers,
    needs,
    node_groups::read_node_groups,
    state::{self, State},
    usage::Meter,
};
use cluster::{Cluster, Kind, NodeGroup, Resource, Seconds, Store, Usage};
use ingest::snapshot::NOTE_KIND;
use planner::{Input, PersistedState, Samples};
use policy::Policy;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{cell::RefCell, io::Write, rc::Rc};

const METADATA_VERSION: u64 = 2;

/// Every input of a plan except the policy.
#[derive(Default)]
pub struct Observation {
    /// The objects.
    pub cluster: Cluster,
    /// The stored state.
    pub history: PersistedState,
    /// The results of Prometheus queries.
    pub samples: Samples,
    /// When it was read.
    pub time: Seconds,
    /// Warnings about data that could not be read.
    pub notices: Vec<String>,
}

/// The last item of a snapshot, for what no Kubernetes object says.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SnapshotMetadata {
    version: u64,
    time: jiff::Timestamp,
    minor_version: Option<u32>,
    /// Those that could be read, since having no objects of a kind is not the same as not knowing them.
    kinds: Vec<String>,
    #[serde(default)]
    node_groups: Vec<NodeGroup>,
    state: state::Document,
    rotation_offset: usize,
    samples: Samples,
    notices: Vec<String>,
}

impl Observation {
    /// Returns the planner's input for `policy`.
    pub fn input<'a>(&'a self, policy: &'a Policy) -> Input<'a> {
        Input { cluster: &self.cluster, policy, history: &self.history, samples: &self.samples, now: self.time }
    }

    /// Reads a cluster and writes nothing to it.
    pub async fn read_cluster(api: &Api, policy: &Policy, state_config_map: &str) -> Result<Self, Error> {
        let informers = Informers::new(api, Default::default());
        informers.list_policy_kinds(policy).await?;
        Self::complete(informers, policy, state_config_map).await
    }

    /// Adds what is not a listed object.
    async fn complete(informers: Informers, policy: &Policy, state_config_map: &str) -> Result<Self, Error> {
        let mut state = State::new(informers.api(), state_config_map);
        let state_error = state.refresh().await.err();
        let measured = Meter::default().measure(informers.api(), policy).await;
        let permission_notice = informers.review_server(false).await;
        let needs_groups = policy.consolidates() || informers.cache().export.is_some();
        let node_groups = if needs_groups { read_node_groups(informers.api()).await? } else { Vec::new() };
        let cache = std::mem::take(&mut *informers.cache_mut());
        // A snapshot is made to be shared.
        let describe_error = if cache.export.is_some() { Error::describe_anonymously } else { Error::to_string };
        let errors = state_error.iter().chain(&measured.errors).map(describe_error);
        let notices = permission_notice.into_iter().chain(errors).collect();
        let mut cluster = cache.cluster;
        (cluster.node_usage, cluster.pod_usage, cluster.node_groups) = (measured.nodes, measured.pods, node_groups);
        Ok(Self { cluster, history: state.history, samples: measured.samples, time: crate::now(), notices })
    }

    /// Writes a Kubernetes List, an object on each line, that serves any policy. Usage is there if `policy` reads it.
    pub async fn export(
        api: &Api,
        policy: &Policy,
        state_config_map: &str,
        out: impl Write + 'static,
    ) -> Result<Vec<String>, Error> {
        let list = Rc::new(RefCell::new(ingest::Writer::new(out)));
        let (informers, sink) = (Informers::new(api, Default::default()), list.clone());
        informers.cache_mut().export = Some(Box::new(move |object| sink.borrow_mut().write_lines(object)));
        informers.list_once(needs::get_all_kinds()).await?;
        let observation = Self::complete(informers, policy, state_config_map).await?;

        let mut list = list.borrow_mut();
        for (kind, store) in
            [(Kind::NodeMetrics, &observation.cluster.node_usage), (Kind::PodMetrics, &observation.cluster.pod_usage)]
        {
            build_usage_objects(kind, store).for_each(|object| list.write_lines(object.to_string().as_bytes()));
        }
        list.finish(Some(json!(observation.build_metadata()))).map_err(|error| Error::Output(error.to_string()))?;
        Ok(observation.notices)
    }

    fn build_metadata(&self) -> SnapshotMetadata {
        let known = Kind::ALL.iter().filter(|&&kind| self.cluster.has_synced(kind));
        SnapshotMetadata {
            version: METADATA_VERSION,
            time: jiff::Timestamp::from_second(self.time).unwrap_or_default(),
            minor_version: self.cluster.minor_version,
            kinds: known.map(|kind| kind.name().to_owned()).collect(),
            node_groups: self.cluster.node_groups.clone(),
            state: (&self.history).into(),
            rotation_offset: self.history.rotation_offset,
            samples: self.samples.clone(),
            notices: self.notices.clone(),
        }
    }

    /// Applies the metadata of a snapshot that `export` wrote.
    pub fn restore(&mut self, metadata: Value) -> Result<(), String> {
        if let Some(version) = metadata["version"].as_u64().filter(|&version| version > METADATA_VERSION) {
            return Err(format!("the snapshot has format {version}, which needs a later release"));
        }
        let metadata: SnapshotMetadata =
            serde_json::from_value(metadata).map_err(|error| format!("its {NOTE_KIND} is damaged: {error}"))?;
        let known = Kind::ALL.iter().filter(|kind| metadata.kinds.iter().any(|name| name == kind.name()));
        known.for_each(|&kind| self.cluster.end_relist(kind));
        self.cluster.unreadable_kinds =
            Kind::ALL.iter().copied().filter(|&kind| !self.cluster.has_synced(kind)).collect();
        self.cluster.lacks_security_contexts = metadata.version < 2;
        (self.cluster.minor_version, self.cluster.node_groups) = (metadata.minor_version, metadata.node_groups);
        self.history = PersistedState { rotation_offset: metadata.rotation_offset, ..metadata.state.into() };
        (self.time, self.samples, self.notices) = (metadata.time.as_second(), metadata.samples, metadata.notices);
        Ok(())
    }
}

fn build_usage_objects(kind: Kind, store: &Store<Usage>) -> impl Iterator<Item = Value> {
    store.iter().filter_map(move |usage| {
        let used = usage.used.as_ref()?;
        let others = used.iter().filter(|(resource, _)| *resource != Resource::Cpu);
        let mut amounts = json!({ "cpu": format!("{}m", used.cpu), "memory": "0" });
        others.for_each(|(resource, amount)| amounts[resource.name()] = amount.to_string().into());
        let (key, amounts) =
            if kind == Kind::NodeMetrics { ("usage", amounts) } else { ("containers", json!([{ "usage": amounts }])) };
        Some(json!({
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "metadata": { "namespace": &*usage.key.namespace, "name": usage.key.name },
            "timestamp": usage.measured.and_then(|time| jiff::Timestamp::from_second(time).ok()),
            key: amounts,
        }))
    })
}
