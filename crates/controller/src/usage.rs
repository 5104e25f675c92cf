//! Measured usage, from the metrics API and from Prometheus.

use crate::{
    Api, Error,
    api::{JSON, REQUEST_TIMEOUT},
    needs::get_rbac_name,
    prometheus,
};
use cluster::{Cluster, Kind, Object, Store, Usage};
use planner::Samples;
use policy::{Policy, args::UsageSource};
use std::{cell::RefCell, io::Write, rc::Rc, sync::Arc, time::Duration};
use tokio::{
    task::{spawn_blocking, spawn_local},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

/// As upstream, a node's usage is an exponential moving average of samples taken at this interval.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(5);
const SAMPLE_WEIGHT: f64 = 0.1;

/// What could be measured, and why the rest could not.
#[derive(Default)]
pub(crate) struct Measurements {
    pub(crate) nodes: Store<Usage>,
    pub(crate) pods: Store<Usage>,
    pub(crate) samples: Samples,
    pub(crate) errors: Vec<Error>,
}

#[derive(Default)]
pub(crate) struct Meter {
    /// Only in a loop.
    average: Option<(Average, AbortOnDropHandle<()>)>,
}

type Average = Rc<RefCell<Store<Usage>>>;

fn list_usage_sources(policy: &Policy) -> impl Iterator<Item = UsageSource<'_>> {
    policy.strategies().filter_map(|strategy| strategy.usage_source())
}

fn uses_metrics_api(policy: &Policy) -> bool {
    list_usage_sources(policy).any(|source| source == UsageSource::KubernetesMetrics)
}

impl Meter {
    /// Samples the nodes from now on, if the policy has a use for that.
    pub(crate) fn start_sampling(&mut self, api: &Api, policy: &Policy) {
        if !uses_metrics_api(policy) {
            self.average = None;
        } else if self.average.is_none() {
            let average = Rc::default();
            self.average = Some((
                Rc::clone(&average),
                AbortOnDropHandle::new(spawn_local(sample_node_usage(api.clone(), average))),
            ));
        }
    }

    pub(crate) async fn measure(&self, api: &Api, policy: &Policy) -> Measurements {
        let mut measurements = Measurements::default();
        if uses_metrics_api(policy) {
            let lists = async {
                Ok((
                    list_usage(api, Kind::NodeMetrics).await?.node_usage,
                    list_usage(api, Kind::PodMetrics).await?.pod_usage,
                ))
            };
            (measurements.nodes, measurements.pods) =
                lists.await.map_err(|error| measurements.errors.push(error)).unwrap_or_default();
            if let Some((average, _)) = &self.average {
                measurements.nodes = update_average(&average.borrow(), &measurements.nodes, 0.0);
            }
        }
        for source in list_usage_sources(policy) {
            let UsageSource::Prometheus { query } = source else { continue };
            let values = match &policy.prometheus {
                _ if measurements.samples.contains_key(query) => continue,
                Some(server) => prometheus::query(api, server, query).await,
                None => Err(Error::Prometheus("the policy's metricsProviders does not say where it is".to_owned())),
            };
            measurements
                .samples
                .insert(query.to_owned(), values.map_err(|error| measurements.errors.push(error)).unwrap_or_default());
        }
        measurements
    }
}

/// Ignores errors, which a cycle reports when its own list fails.
async fn sample_node_usage(api: Api, average: Average) {
    loop {
        let latest = list_usage(&api, Kind::NodeMetrics).await.unwrap_or_default().node_usage;
        average.replace_with(|average| update_average(average, &latest, SAMPLE_WEIGHT));
        sleep(SAMPLE_INTERVAL).await;
    }
}

/// The latest samples say which nodes are measured, and when.
fn update_average(average: &Store<Usage>, latest: &Store<Usage>, weight: f64) -> Store<Usage> {
    let mix = |old: i64, new: i64| (old as f64 * (1.0 - weight) + new as f64 * weight).round() as i64;
    let mut averaged = Cluster::default();
    for mut usage in latest.iter().map(|usage| Usage::clone(usage)) {
        if let (Some(old), Some(new)) = (average.get(&usage.key).and_then(|old| old.used.as_ref()), &mut usage.used) {
            (new.cpu, new.memory) = (mix(old.cpu, new.cpu), mix(old.memory, new.memory));
        }
        averaged.apply(Object::NodeMetrics(Arc::new(usage)));
    }
    averaged.node_usage
}

/// Requests JSON, which every metrics server supports. Another thread parses the body as it arrives.
async fn list_usage(api: &Api, kind: Kind) -> Result<Cluster, Error> {
    let action = format!("list {}", get_rbac_name(kind));
    let mut response_body = api.open(&action, &kind.path(), JSON, REQUEST_TIMEOUT).await?;
    let (mut reader, mut writer) = std::io::pipe().map_err(|error| Error::decode(&action, error))?;
    let parser = spawn_blocking(move || {
        let mut cluster = Cluster::default();
        ingest::snapshot::read("the answer", &mut reader, &mut cluster).map(|_| cluster)
    });
    // A write fails only after the parser has failed, whose error is returned below.
    response_body.read(REQUEST_TIMEOUT, move |chunk| writer.write_all(chunk).or(Ok(()))).await?;
    parser.await.map_err(|error| Error::decode(&action, error))?.map_err(|error| Error::decode(&action, error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use fixtures::ClusterBuilder;

    #[test]
    fn a_spike_moves_the_average_by_a_tenth() {
        let build_store = |cpu: &str| {
            let usage = serde_json::json!({ "usage": { "cpu": cpu, "memory": "1" } });
            ClusterBuilder::new().object("metrics.k8s.io/v1beta1/NodeMetrics", "a", usage).build().node_usage
        };
        let averaged = update_average(&build_store("1"), &build_store("11"), SAMPLE_WEIGHT);
        assert_eq!(averaged.iter().next().unwrap().used.as_ref().unwrap().cpu, 2000);
    }
}
