//! A driver with a fake API server, a delayed watch, and controllers that replace evicted pods.

use cluster::{Cluster, Condition, Interned, Kind, NamespacedName, Object, Phase, Pod, Status};
use descheduler_executor::{
    Environment, Event, EvictionResult, Executor, Notice, Options, Request, SizeRecord, SurgeStep, Timestamp, Totals,
    find_current,
};
use fixtures::{ClusterBuilder, NOW};
use planner::{Eviction, Input, PersistedState, Samples};
use policy::Policy;
use std::{collections::VecDeque, sync::Arc, time::Duration};

/// The granularity of waits, which keeps long timeouts cheap.
const TICK: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Replacement {
    ReadyAfter(u64),
    NeverReady,
    NotCreated,
}

/// What happens to each request. The default is a healthy cluster.
pub(crate) trait Behavior {
    /// Returns the reply, and whether the eviction or the patch is really applied. `Evicted` stands for any success.
    fn reply(&mut self) -> (EvictionResult, bool) {
        (EvictionResult::Evicted, true)
    }

    fn get_replacement(&mut self) -> Replacement {
        Replacement::ReadyAfter(10)
    }

    /// Overrides the predicted node of a replacement.
    fn get_node(&mut self) -> Option<&'static str> {
        None
    }

    /// None drops the event, so that only a relist shows the change.
    fn get_watch_delay(&mut self) -> Option<Duration> {
        Some(Duration::ZERO)
    }

    fn reorder(&mut self, _: &mut [(Eviction, EvictionResult)]) {}

    fn crashes(&mut self) -> bool {
        false
    }
}

pub(crate) struct FakeCluster {
    server: Cluster,
    cache: Cluster,
    watch_events: VecDeque<(Duration, NamespacedName, Option<Arc<Pod>>)>,
    relist_time: Option<Duration>,
    starting_pods: Vec<(Duration, Arc<Pod>)>,
    elapsed: Duration,
    created_count: usize,
    stored_history: PersistedState,
    /// For each pod that was really evicted: the second, and how many Ready pods its workload had left.
    pub(crate) evictions: Vec<(u64, usize)>,
    pub(crate) notices: Vec<Notice>,
}

impl FakeCluster {
    pub(crate) fn new(builder: &ClusterBuilder) -> Self {
        let (watch_events, relist_time, starting_pods, elapsed, stored_history, evictions, notices) =
            Default::default();
        let (server, cache) = (builder.build(), builder.build());
        Self {
            server,
            cache,
            created_count: 0,
            watch_events,
            relist_time,
            starting_pods,
            elapsed,
            stored_history,
            evictions,
            notices,
        }
    }

    /// Runs one cycle in a new process. Returns None if it crashes.
    pub(crate) fn run_cycle(&mut self, policy: &Policy, behavior: &mut impl Behavior) -> Option<Totals> {
        self.relist_pods();
        let (mut history, samples) = (self.stored_history.clone(), Samples::new());
        let options = Options { max_batch_size: 8, owner: "test".to_owned(), background_uids: None };
        let mut executor = Executor::new(
            policy,
            options,
            &mut Environment { cluster: &self.cache, history: &mut history, now: self.get_time() },
        );
        let mut events = Vec::new();
        while !behavior.crashes() {
            events.extend(self.deliver_watch_events());
            let environment = &mut Environment { cluster: &self.cache, history: &mut history, now: self.get_time() };
            events.drain(..).for_each(|event| executor.handle_event(event, environment));
            let request = executor.poll(environment);
            self.notices.extend(executor.take_notices());
            let input =
                Input { cluster: &self.cache, policy, history: &history, samples: &samples, now: self.get_time().wall };
            match request {
                Request::Plan => events.push(Event::Planned(planner::build_observed_plan(
                    input,
                    executor.disruptions(),
                    &mut |_| {},
                ))),
                Request::Validate(commands) => {
                    events.push(Event::Validated(planner::validate_commands(input, executor.disruptions(), &commands)))
                }
                Request::AcquirePermits(count) => events.push(Event::PermitsAcquired(count)),
                Request::Evict { batch, .. } => {
                    let mut results: Vec<_> =
                        batch.into_iter().map(|eviction| self.evict_pod(eviction, behavior)).collect();
                    behavior.reorder(&mut results);
                    events.push(Event::Replied(results));
                }
                Request::PatchPod(step) => {
                    events.push(self.patch_pod(step, behavior));
                    // The driver returns once the cache shows the patch.
                    events.extend(self.relist_pods());
                }
                Request::Wait(duration) => self.advance_time(duration.max(TICK), behavior),
                Request::RecordSize { workload, .. } => {
                    self.stored_history = history.clone();
                    events.push(Event::SizeRecorded(workload, SizeRecord::Stored));
                }
                Request::SaveState => self.stored_history = history.clone(),
                Request::Finish(totals) => {
                    self.stored_history = history;
                    return Some(totals);
                }
                Request::AddTaint(..) => events.push(Event::TaintFailed),
                Request::RemoveTaints(_) | Request::RemoveDueTaints => {}
            }
        }
        None
    }

    pub(crate) fn advance_time(&mut self, duration: Duration, behavior: &mut impl Behavior) {
        self.elapsed += duration;
        for (_, pod) in self.starting_pods.extract_if(.., |(time, _)| *time <= self.elapsed).collect::<Vec<_>>() {
            if find_current(&self.server, &pod).is_some() {
                self.write_pod(pod.key.clone(), Some(self.set_ready(&pod, true)), behavior);
            }
        }
    }

    fn get_time(&self) -> Timestamp {
        Timestamp { monotonic: self.elapsed, wall: NOW + self.elapsed.as_secs() as i64 }
    }

    fn patch_pod(&mut self, step: SurgeStep, behavior: &mut impl Behavior) -> Event {
        let Some(mut pod) = find_current(&self.server, step.pod()).map(|pod| Pod::clone(pod)) else {
            return Event::Patched(step, Err(EvictionResult::Vanished));
        };
        let (result, is_applied) = behavior.reply();
        if is_applied {
            pod.instance.get_or_insert_default().surge = match &step {
                SurgeStep::Release { surge, .. } | SurgeStep::Update { surge, .. } => Some(Box::new(surge.clone())),
                SurgeStep::Restore { .. } => None,
            };
            self.write_pod(pod.key.clone(), Some(Arc::new(pod)), behavior);
            match &step {
                SurgeStep::Release { eviction, .. } => self.create_replacement(eviction, behavior),
                SurgeStep::Restore { pod, surge, replacement_eviction } => {
                    let replacement = replacement_eviction.as_ref().map(|eviction| &*eviction.pod);
                    self.delete_surplus_pod(pod, replacement, surge.replicas as usize, behavior);
                }
                SurgeStep::Update { .. } => {}
            }
        }
        Event::Patched(step, if let EvictionResult::Evicted = result { Ok(()) } else { Err(result) })
    }

    fn delete_surplus_pod(&mut self, restored: &Pod, evicted: Option<&Pod>, size: usize, behavior: &mut impl Behavior) {
        let pods: Vec<_> =
            self.server.list_workload_pods(restored.template.workload.as_ref().unwrap()).cloned().collect();
        let first =
            pods.iter().min_by_key(|pod| (evicted.is_none_or(|evicted| evicted.uid != pod.uid), pod.is_ready()));
        if let Some(pod) = first.filter(|_| pods.len() > size) {
            self.write_pod(pod.key.clone(), None, behavior);
        }
    }

    /// Returns the number of all pods, and of the released ones.
    pub(crate) fn count_pods(&self) -> (usize, usize) {
        (self.server.pods.iter().len(), self.server.list_released_pods().count())
    }

    fn evict_pod(&mut self, eviction: Eviction, behavior: &mut impl Behavior) -> (Eviction, EvictionResult) {
        let Some(pod) = find_current(&self.server, &eviction.pod).cloned() else {
            return (eviction, EvictionResult::Vanished);
        };
        let (result, is_evicted) = behavior.reply();
        if is_evicted {
            self.write_pod(pod.key.clone(), None, behavior);
            let peers = self.server.list_workload_pods(pod.template.workload.as_ref().unwrap());
            self.evictions.push((self.elapsed.as_secs(), peers.filter(|peer| peer.is_ready()).count()));
            if pod.surge().is_none() {
                self.create_replacement(&eviction, behavior);
            }
        }
        (eviction, result)
    }

    fn create_replacement(&mut self, eviction: &Eviction, behavior: &mut impl Behavior) {
        let pod = &eviction.pod;
        self.created_count += 1;
        let name = format!("{}-{}", pod.key.name, self.created_count);
        let predicted = eviction.destination.as_ref().map(|destination| destination.node.clone());
        let node = behavior.get_node().map(Into::into).or(predicted).or(pod.node.clone());
        let (key, created) = (NamespacedName::new(&pod.key.namespace, &name), self.get_time().wall);
        let new_pod = self
            .set_ready(&Pod { key, uid: name.into(), node, created, started: Some(created), ..Pod::clone(pod) }, false);
        match behavior.get_replacement() {
            Replacement::NotCreated => return,
            Replacement::ReadyAfter(seconds) => {
                self.starting_pods.push((self.elapsed + Duration::from_secs(seconds), new_pod.clone()))
            }
            Replacement::NeverReady => {}
        }
        self.write_pod(new_pod.key.clone(), Some(new_pod), behavior);
    }

    fn set_ready(&self, pod: &Pod, ready: bool) -> Arc<Pod> {
        let condition =
            Condition { kind: "Ready".into(), status: if ready { "True" } else { "False" }.into(), reason: None };
        let status = Status { phase: Phase::Running, ready, conditions: Box::new([condition]), ..Status::default() };
        Arc::new(Pod { status: Interned::new(status), transitions: Box::new([self.get_time().wall]), ..pod.clone() })
    }

    fn write_pod(&mut self, key: NamespacedName, pod: Option<Arc<Pod>>, behavior: &mut impl Behavior) {
        store_pod(&mut self.server, &key, pod.clone());
        match behavior.get_watch_delay() {
            Some(delay) => self.watch_events.push_back((self.elapsed + delay, key, pod)),
            None => _ = self.relist_time.get_or_insert(self.elapsed + Duration::from_secs(5)),
        }
    }

    fn deliver_watch_events(&mut self) -> Vec<Event> {
        if self.relist_time.is_some_and(|time| time <= self.elapsed) {
            return self.relist_pods();
        }
        let mut events = Vec::new();
        while let Some((_, key, pod)) = self.watch_events.pop_front_if(|(time, ..)| *time <= self.elapsed) {
            events.push(Event::PodChanged(self.cache.pods.get(&key).cloned(), pod.clone()));
            store_pod(&mut self.cache, &key, pod);
        }
        events
    }

    fn relist_pods(&mut self) -> Vec<Event> {
        let old = std::mem::replace(&mut self.cache, self.server.clone());
        (self.relist_time, self.watch_events) = Default::default();
        let changed = self.cache.pods.iter().filter(|pod| old.pods.get(&pod.key) != Some(pod));
        let changes = changed.map(|pod| Event::PodChanged(old.pods.get(&pod.key).cloned(), Some(pod.clone())));
        changes.chain([Event::StructureChanged]).collect()
    }
}

fn store_pod(cluster: &mut Cluster, key: &NamespacedName, pod: Option<Arc<Pod>>) {
    match pod {
        Some(pod) => cluster.apply(Object::Pod(pod)),
        None => cluster.remove(Kind::Pod, key),
    }
}

pub(crate) fn parse_policy(top_level_yaml: &str, plugin: (&str, &str)) -> Policy {
    policy::parse("a test", &fixtures::build_policy_text(top_level_yaml, &[plugin])).unwrap().policy
}

/// One Deployment for each of `sizes`, on nodes with capacity to spare.
pub(crate) fn build_deployments(sizes: &[usize]) -> ClusterBuilder {
    let cluster = ClusterBuilder::new().nodes(["a", "b"], fixtures::cpu("64"));
    sizes.iter().enumerate().fold(cluster, |cluster, (index, &size)| {
        cluster.deployment(&format!("app{index}"), fixtures::cpu("100m"), vec!["a".to_owned(); size])
    })
}
