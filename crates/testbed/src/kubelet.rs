//! A fake kubelet for all nodes, which also records the minimum number of Ready pods of each app.

use crate::{Client, get_string, wait_until};
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    sync::{Arc, Mutex, Weak},
    thread,
    time::{Duration, Instant},
};

/// The time that a pod takes to start or to terminate.
const TRANSITION_DELAY: Duration = Duration::from_millis(700);
/// How long a pod with a crashing image stays Ready. A later run can tell only after 5 s that it was ever Ready.
const CRASH_DELAY: Duration = Duration::from_secs(7);

#[derive(Default)]
struct KubeletState {
    /// Each pod and the time of its last change, by UID.
    pods: BTreeMap<String, (Value, Instant)>,
    min_ready_counts: BTreeMap<String, usize>,
    missing_images: Vec<String>,
    crashing_images: Vec<String>,
    is_paused: bool,
}

/// Marks scheduled pods as Ready and deletes terminating pods, until it is dropped.
pub struct FakeKubelet(Arc<Mutex<KubeletState>>);

fn get_app_label(pod: &Value) -> &str {
    get_string(pod, "/metadata/labels/app")
}

fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    !is_terminating(pod) && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

impl FakeKubelet {
    /// Lists the pods, and starts the threads that watch and update them.
    pub fn start(api: &Client) -> Self {
        let kubelet = Self(Arc::default());
        let resource_version = kubelet.0.lock().unwrap().relist(api).unwrap();
        let (client, state) = (api.clone(), Arc::downgrade(&kubelet.0));
        thread::spawn(move || watch_pods(&client, &state, resource_version));
        let (client, state) = (api.clone(), Arc::downgrade(&kubelet.0));
        thread::spawn(move || while sync_pods(&client, &state).is_some() {});
        kubelet
    }

    /// Keeps new pods with `image` in ImagePullBackOff.
    pub fn fail_image_pulls(&self, image: &str) {
        self.0.lock().unwrap().missing_images.push(image.to_owned());
    }

    /// Makes new pods with `image` become Ready, and unready 7 s later.
    pub fn crash_after_ready(&self, image: &str) {
        self.0.lock().unwrap().crashing_images.push(image.to_owned());
    }

    /// Pauses or resumes the kubelet. While it is paused, no pod starts or finishes terminating.
    pub fn set_paused(&self, is_paused: bool) {
        self.0.lock().unwrap().is_paused = is_paused;
    }

    /// Returns the minimum number of Ready pods observed with the label `app`.
    pub fn get_min_ready_count(&self, app: &str) -> usize {
        self.0.lock().unwrap().min_ready_counts[app]
    }

    /// Waits until a pod of `app` is Ready, and restarts the minimum from there.
    pub fn reset_min_ready_count(&self, app: &str) {
        wait_until("a pod is Ready", || {
            let mut state = self.0.lock().unwrap();
            state.min_ready_counts.remove(app);
            state.record_ready_counts();
            state.min_ready_counts.get(app).is_some_and(|&count| count > 0)
        });
    }

    /// Returns the sorted node names of non-terminating pods whose app starts with `prefix`, "" for unscheduled pods.
    pub fn list_pod_nodes(&self, prefix: &str) -> Vec<String> {
        let state = self.0.lock().unwrap();
        let pods = state
            .pods
            .values()
            .map(|(pod, _)| pod)
            .filter(|pod| get_app_label(pod).starts_with(prefix) && !is_terminating(pod));
        let mut nodes: Vec<_> = pods.map(|pod| get_string(pod, "/spec/nodeName").to_owned()).collect();
        nodes.sort();
        nodes
    }

    /// Waits until no pod is terminating, and none has changed for twice the transition delay.
    pub fn wait_until_stable(&self) {
        let started_at = Instant::now();
        wait_until("the pods are stable", || {
            let state = self.0.lock().unwrap();
            started_at.elapsed() > TRANSITION_DELAY
                && state
                    .pods
                    .values()
                    .all(|(pod, changed_at)| !is_terminating(pod) && changed_at.elapsed() > 2 * TRANSITION_DELAY)
        });
    }
}

impl KubeletState {
    fn relist(&mut self, api: &Client) -> Option<String> {
        let list = api.try_get("/api/v1/pods")?;
        let build_entry = |pod: &Value| (get_string(pod, "/metadata/uid").to_owned(), (pod.clone(), Instant::now()));
        self.pods = list["items"].as_array()?.iter().map(build_entry).collect();
        self.record_ready_counts();
        Some(get_string(&list, "/metadata/resourceVersion").to_owned())
    }

    fn build_next_status(&self, pod: &Value, unchanged_for: Duration) -> Option<Value> {
        let (image, now) = (get_string(pod, "/spec/containers/0/image"), format!("{:.0}", jiff::Timestamp::now()));
        let has_image = |images: &[String]| images.iter().any(|listed| listed == image);
        let build_conditions = |status| json!([{ "type": "Ready", "status": status, "lastTransitionTime": now }]);
        if pod["spec"]["nodeName"].is_string() && pod["status"]["startTime"].is_null() {
            let container =
                json!({ "name": "main", "image": image, "state": { "waiting": { "reason": "ImagePullBackOff" } } });
            return Some(match has_image(&self.missing_images) {
                true => json!({ "startTime": now, "containerStatuses": [container] }),
                false => {
                    let address = format!("10.1.{}.{}", fastrand::u8(..), fastrand::u8(1..));
                    let conditions = build_conditions("True");
                    json!({ "startTime": now, "phase": "Running", "podIP": address, "podIPs": [{ "ip": address }], "conditions": conditions })
                }
            });
        }
        let is_replacement = pod["metadata"]["generateName"].is_string();
        (is_replacement && is_ready(pod) && has_image(&self.crashing_images) && unchanged_for >= CRASH_DELAY)
            .then(|| json!({ "conditions": build_conditions("False") }))
    }

    fn record_ready_counts(&mut self) {
        let mut ready_counts: BTreeMap<&str, usize> = BTreeMap::new();
        for (pod, _) in self.pods.values() {
            *ready_counts.entry(get_app_label(pod)).or_default() += usize::from(is_ready(pod));
        }
        for (app, count) in ready_counts {
            let minimum = self.min_ready_counts.entry(app.to_owned()).or_insert(count);
            *minimum = count.min(*minimum);
        }
    }
}

/// Mirrors the pods into `state`. Returns `None` once the kubelet has been dropped.
fn watch_pods(api: &Client, state: &Weak<Mutex<KubeletState>>, mut resource_version: String) -> Option<()> {
    loop {
        let response =
            api.get_response(&format!("/api/v1/pods?watch=1&resourceVersion={resource_version}"), "application/json");
        for line in response.into_iter().flat_map(|response| BufReader::new(response).lines().map_while(Result::ok)) {
            let mut event: Value = serde_json::from_str(&line).unwrap_or_default();
            let (pod, state) = (event["object"].take(), state.upgrade()?);
            let (uid, mut state) = (get_string(&pod, "/metadata/uid").to_owned(), state.lock().unwrap());
            match get_string(&event, "/type") {
                "ADDED" | "MODIFIED" => drop(state.pods.insert(uid, (pod, Instant::now()))),
                "DELETED" => drop(state.pods.remove(&uid)),
                _ => break,
            }
            state.record_ready_counts();
        }
        thread::sleep(TRANSITION_DELAY);
        resource_version = state.upgrade()?.lock().unwrap().relist(api).unwrap_or(resource_version);
    }
}

/// Sends the pod updates that are due. Returns `None` once the kubelet has been dropped.
fn sync_pods(api: &Client, state: &Weak<Mutex<KubeletState>>) -> Option<()> {
    thread::sleep(TRANSITION_DELAY / 8);
    let state = state.upgrade()?;
    let requests: Vec<_> = {
        let state = state.lock().unwrap();
        let pods =
            state.pods.values().filter(|(_, changed_at)| !state.is_paused && changed_at.elapsed() >= TRANSITION_DELAY);
        pods.map(|(pod, changed_at)| (pod, state.build_next_status(pod, changed_at.elapsed())))
            .filter(|(pod, status)| is_terminating(pod) || status.is_some())
            .map(|(pod, status)| (pod.clone(), status))
            .collect()
    };
    // A request that fails is retried in the next iteration.
    for (pod, status) in requests {
        let patch = json!({ "metadata": { "resourceVersion": pod["metadata"]["resourceVersion"] }, "status": status });
        let _ = match is_terminating(&pod) {
            true => api.force_delete_pod(&pod),
            false => api.try_request("PATCH", &format!("{}/status", Client::get_object_path(&pod)), &patch),
        };
    }
    Some(())
}
