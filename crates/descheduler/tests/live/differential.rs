//! Compares the node that the scheduler simulator predicts for a replacement with the one that kube-scheduler binds.

use crate::{
    claim_controller::{create_claim, delete_claim, needs_claim, provision_volume},
    harness::build_most_allocated_profile,
};
use cluster::{
    Cluster, ClusterSnapshot, Kind, NamespacedName,
    scheduler::{FitScoring, Profile},
};
use scheduler::SchedulerSimulator;
use serde_json::{Value, json};
use std::{ops::Range, thread, time::Duration};
use testbed::{Client, ControlPlane, get_string, wait_until};

/// The scheduler's cache and its queue receive a change through separate event handlers.
const CACHE_LAG: Duration = Duration::from_millis(40);

#[derive(Debug)]
struct Trial {
    /// The predicted nodes and their probabilities, most probable first.
    predicted_nodes: Vec<(String, f64)>,
    bound_node: Option<String>,
    /// The pod has devices or an ephemeral volume.
    needs_claim: bool,
    /// The prediction that the replacement is schedulable, at once or after the deletion, was wrong.
    is_mismatch: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Workloads {
    Plain,
    /// Also pods with devices or ephemeral volumes.
    WithClaims,
}

impl Trial {
    /// Returns the total probability of the nodes at `ranks`, and whether the pod was bound to one of them.
    fn get_probability(&self, ranks: Range<usize>) -> (f64, bool) {
        let mut nodes = self.predicted_nodes.iter().take(ranks.end).skip(ranks.start);
        (
            nodes.clone().map(|(_, probability)| probability).sum(),
            nodes.any(|(node, _)| Some(node) == self.bound_node.as_ref()),
        )
    }
}

struct Fixture {
    control_plane: ControlPlane,
    pods: Vec<Value>,
    model: Cluster,
    profile: Profile,
    created_pod_count: usize,
}

impl Fixture {
    fn new(seed: u64, nodes: usize, fit_scoring: FitScoring, workloads: Workloads) -> Self {
        let mut cluster = fixtures::random::generate_cluster(seed, nodes);
        if workloads == Workloads::WithClaims {
            cluster = fixtures::random::add_claim_workloads(cluster, seed, nodes);
        }
        let (pending_pods, objects): (Vec<_>, Vec<_>) = cluster.objects.into_iter().partition(needs_claim);
        let mut model = fixtures::build_model(&objects);
        model.clear(Kind::Pod);
        let mut control_plane = ControlPlane::start(objects);
        control_plane.start_scheduler(if fit_scoring == FitScoring::MostAllocated {
            build_most_allocated_profile()
        } else {
            json!({})
        });
        // The scheduler records the nomination of a gated pod only when the pod changes.
        control_plane
            .api
            .patch("/api/v1/namespaces/shop/pods/nominated", json!({ "metadata": { "labels": { "seen": "yes" } } }));
        let mut pods = control_plane.api.list("/api/v1/pods");
        for pod in &mut pods {
            pod["kind"] = "Pod".into();
        }
        ingest::snapshot::read("pods", &mut json!(pods).to_string().as_bytes(), &mut model).unwrap();
        pods.retain(|pod| pod["spec"]["nodeName"].is_string());
        let profile = Profile { fit_scoring, ..Profile::default() };
        let mut fixture = Self { control_plane, pods, model, profile, created_pod_count: 0 };
        for pod in &pending_pods {
            let bound_pod = fixture.create_replacement(pod, None);
            fixture.record_pod(bound_pod);
        }
        fixture
    }

    fn record_pod(&mut self, pod: Option<Value>) {
        if let Some(pod) = pod {
            ingest::snapshot::read("a pod", &mut pod.to_string().as_bytes(), &mut self.model).unwrap();
            self.pods.push(pod);
        }
    }

    /// Reads the claims and volumes again, which change with the pods.
    fn relist_claims(&mut self) {
        for (kind, path) in [
            (Kind::ResourceClaim, "/apis/resource.k8s.io/v1/resourceclaims"),
            (Kind::PersistentVolumeClaim, "/api/v1/persistentvolumeclaims"),
            (Kind::PersistentVolume, "/api/v1/persistentvolumes"),
        ] {
            self.model.clear(kind);
            let mut objects = self.control_plane.api.list(path);
            for object in &mut objects {
                (object["kind"], object["apiVersion"]) = (kind.name().into(), kind.api_version().into());
            }
            if !objects.is_empty() {
                ingest::snapshot::read(path, &mut json!(objects).to_string().as_bytes(), &mut self.model).unwrap();
            }
        }
    }

    fn delete_pod(&self, pod: &Value) {
        // A pod without a grace period is already deleted.
        let _ = self.control_plane.api.force_delete_pod(pod);
        if needs_claim(pod) {
            delete_claim(&self.control_plane.api, pod);
        }
    }

    /// Evicts a pod and replaces it as its controller would. The replacement stays, so the cluster keeps changing.
    fn run_trial(&mut self, rng: &mut fastrand::Rng) -> Trial {
        // Of three draws, one with a claim is preferred.
        let index = (0..3).map(|_| rng.usize(..self.pods.len())).max_by_key(|&index| needs_claim(&self.pods[index]));
        let old_pod = self.pods.swap_remove(index.unwrap());
        if needs_claim(&old_pod) || old_pod["spec"]["volumes"].is_array() {
            self.relist_claims();
        }
        let key = NamespacedName::new(
            &get_string(&old_pod, "/metadata/namespace").into(),
            get_string(&old_pod, "/metadata/name"),
        );
        let index = ClusterSnapshot::new(&self.model, &[]);
        let (scheduler, pod) =
            (SchedulerSimulator::new(&index, std::slice::from_ref(&self.profile)), index.find_pod(&key).unwrap());
        let (prediction, unschedulable_reasons) = (
            scheduler.predict_scheduling(pod),
            scheduler.filter_nodes(pod, scheduler.cache.ready.clone()).unschedulable_reasons,
        );
        let resolve_name = |(node, probability)| (index.node(node).name.to_string(), probability);
        let predicted_nodes = prediction.likely.clone().unwrap().into_iter().map(resolve_name).collect();

        self.control_plane.api.request("DELETE", &Client::get_object_path(&old_pod), &Value::Null);
        let is_replaced_immediately = old_pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet";
        let mut new = is_replaced_immediately.then(|| self.create_replacement(&old_pod, None)).flatten();
        let is_late = new.is_none() || old_pod["spec"]["terminationGracePeriodSeconds"] == 0;
        self.delete_pod(&old_pod);
        new = new.or_else(|| self.create_replacement(&old_pod, None));
        let bound_node = new.as_ref().map(|pod| get_string(pod, "/spec/nodeName").to_owned());

        let is_mismatch = prediction.feasible.is_clear() == bound_node.is_some() || prediction.is_late() != is_late;
        if is_mismatch {
            let bound_nodes =
                bound_node.iter().filter_map(|node| self.model.nodes.get(&NamespacedName::cluster_scoped(node)));
            println!("mismatch: {}\n{unschedulable_reasons}\n{:?}", old_pod["spec"], bound_nodes.collect::<Vec<_>>());
        }

        // Only the scheduler allocates claims.
        if new.is_none() && !needs_claim(&old_pod) {
            new = self.create_replacement(&old_pod, old_pod["spec"]["nodeName"].as_str());
        }
        self.model.remove(Kind::Pod, &key);
        self.record_pod(new);
        Trial { predicted_nodes, bound_node, needs_claim: needs_claim(&old_pod), is_mismatch }
    }

    /// Creates a copy of `old_pod` on `node`, or lets kube-scheduler bind it. Returns `None` if it is unschedulable.
    fn create_replacement(&mut self, old_pod: &Value, node: Option<&str>) -> Option<Value> {
        thread::sleep(CACHE_LAG);
        self.created_pod_count += 1;
        let mut pod = json!({ "kind": "Pod", "metadata": { "name": format!("new-{}", self.created_pod_count) }, "spec": old_pod["spec"] });
        for key in ["namespace", "labels", "ownerReferences"] {
            pod["metadata"][key] = old_pod["metadata"][key].clone();
        }
        pod["spec"]["nodeName"] = node.into();
        // The API server has merged matchLabelKeys into the selector, and rejects keys that are in both.
        for constraint in pod["spec"]["topologySpreadConstraints"].as_array_mut().into_iter().flatten() {
            constraint["matchLabelKeys"].take();
        }
        let api = &self.control_plane.api;
        if needs_claim(&pod) {
            pod["spec"]["schedulingGates"] = json!([{ "name": "example.com/claim" }]);
        }
        pod = api.create(&pod);
        let path = Client::get_object_path(&pod);
        if needs_claim(&pod) {
            create_claim(api, &pod);
            thread::sleep(CACHE_LAG);
            api.patch(&path, json!({ "spec": { "schedulingGates": null } }));
        }
        wait_until("the pod is bound or unschedulable", || {
            if needs_claim(&pod) {
                provision_volume(api, &pod);
            }
            pod = api.try_get(&path).unwrap();
            pod["spec"]["nodeName"].is_string() || pod["status"]["conditions"][0]["reason"] == "Unschedulable"
        });
        if pod["spec"]["nodeName"].is_null() {
            self.delete_pod(&pod);
            return None;
        }
        Some(pod)
    }
}

/// Runs each cluster size with both scoring strategies, and asserts that schedulability is always predicted correctly.
fn run_trials(seed: u64, sizes: &[usize], trials_per_cluster: usize, workloads: Workloads) -> Vec<Trial> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut trials = Vec::new();
    for &nodes in sizes {
        for scoring in [FitScoring::LeastAllocated, FitScoring::MostAllocated] {
            let mut fixture = Fixture::new(rng.u64(..), nodes, scoring, workloads);
            trials.extend((0..trials_per_cluster).map(|_| fixture.run_trial(&mut rng)));
        }
    }
    let mismatches: Vec<_> = trials.iter().filter(|trial| trial.is_mismatch).collect();
    let unschedulable_count = trials.iter().filter(|trial| trial.bound_node.is_none()).count();
    println!(
        "{sizes:?} nodes: {} placements, {} with claims, {unschedulable_count} unschedulable, {} mismatches",
        trials.len(),
        trials.iter().filter(|trial| trial.needs_claim).count(),
        mismatches.len()
    );
    assert!(mismatches.is_empty(), "{mismatches:?}");
    trials.retain(|trial| trial.bound_node.is_some());
    trials
}

fn assert_bound_to_predicted_nodes(trials: &[Trial]) {
    assert!(!trials.is_empty(), "no replacement was scheduled");
    let missed: Vec<_> = trials.iter().filter(|trial| !trial.get_probability(0..usize::MAX).1).collect();
    println!("  on a likely node: {} of {}", trials.len() - missed.len(), trials.len());
    assert!(missed.len() * 100 <= trials.len(), "{missed:?}");
}

fn assert_calibrated(trials: &[Trial]) {
    /// With fewer samples, sampling error alone would often exceed 10 percentage points.
    const MIN_SAMPLE_COUNT: usize = 150;
    let mut buckets = [const { Vec::new() }; 5];
    for (probability, hit) in
        trials.iter().flat_map(|trial| [0..1, 1..2, 0..2, 0..5].map(|ranks| trial.get_probability(ranks)))
    {
        buckets[((probability * 5.0) as usize).min(4)].push((probability, hit));
    }
    let mut errors = Vec::new();
    for bucket in buckets.iter().filter(|bucket| bucket.len() >= MIN_SAMPLE_COUNT) {
        let predicted_percent =
            100.0 * bucket.iter().map(|(probability, _)| probability).sum::<f64>() / bucket.len() as f64;
        let observed_percent = 100.0 * bucket.iter().filter(|(_, hit)| *hit).count() as f64 / bucket.len() as f64;
        println!("  predicted {predicted_percent:.0}%, observed {observed_percent:.0}%, of {}", bucket.len());
        errors.push((predicted_percent - observed_percent).abs());
    }
    assert!(errors.len() >= 3 && errors.iter().all(|&error| error <= 10.0), "{errors:?}");
}

#[test]
fn quick_run_agrees_with_the_scheduler() {
    assert_bound_to_predicted_nodes(&run_trials(1, &[20], 110, Workloads::Plain));
}

#[test]
fn quick_run_agrees_with_the_scheduler_on_devices_and_ephemeral_volumes() {
    assert_bound_to_predicted_nodes(&run_trials(4, &[8], 30, Workloads::WithClaims));
}

#[test]
#[ignore = "takes minutes"]
fn long_run_agrees_with_the_scheduler_on_devices_and_ephemeral_volumes() {
    assert_bound_to_predicted_nodes(&run_trials(5, &[8, 15, 30], 200, Workloads::WithClaims));
}

#[test]
#[ignore = "takes minutes"]
fn long_run_agrees_with_the_scheduler_on_small_clusters() {
    assert_bound_to_predicted_nodes(&run_trials(2, &[6, 12, 25, 50, 75, 100], 200, Workloads::Plain));
}

#[test]
#[ignore = "takes minutes"]
fn long_run_predicts_calibrated_probabilities_on_large_clusters() {
    for nodes in [300, 1000] {
        assert_calibrated(&run_trials(3, &[nodes], 400, Workloads::Plain));
    }
}
