//! Leader election.

use crate::harness::*;
use fixtures::{ClusterBuilder, build_policy_text, cpu, on};
use serde_json::json;
use std::{fs, io::Write, process::Command, thread, time::Duration};
use testbed::{ControlPlane, Permissions, Process, Proxy, ProxyState, get_string, wait_until};

const LEASE_PATH: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/descheduler";
const ELECTION_FLAGS: [&str; 5] = [
    ONE_SECOND_INTERVAL,
    "--leader-elect=true",
    "--leader-elect-lease-duration=8s",
    "--leader-elect-renew-deadline=5s",
    "--leader-elect-retry-period=500ms",
];

#[test]
fn only_the_leader_evicts_and_the_standby_takes_over() {
    let cluster = ClusterBuilder::new().node("a", cpu("4")).deployment("web", cpu("100m"), on(["a"; 4]));
    let (control_plane, _kubelet) = start_full_cluster(cluster, json!({}));
    let policy = build_policy_text("", &[("PodLifeTime", "maxPodLifeTimeSeconds: 0")]);
    let (users, proxy) =
        ([(); 2].map(|()| control_plane.create_user(&Permissions::full())), Proxy::start(control_plane.port));
    let first = Process::start(
        build_run_command(&control_plane, &control_plane.write_kubeconfig(&users[0].name, proxy.port), &policy)
            .args(ELECTION_FLAGS),
    );
    first.wait_for_log(EVICTED_MESSAGE);
    let second = Process::start(build_run_command(&control_plane, &users[1].kubeconfig, &policy).args(ELECTION_FLAGS));
    let wait_for_evictions = |run: &Process| {
        let before = run.count_in_log(EVICTED_MESSAGE);
        wait_until("the leader has evicted three more pods", || run.count_in_log(EVICTED_MESSAGE) > before + 2);
    };
    wait_for_evictions(&first);

    proxy.set_state(ProxyState::Closed);
    second.wait_for_log("Successfully acquired lease");
    assert_eq!(first.count_in_log("Leader lost"), 1);
    proxy.set_state(ProxyState::Open);
    wait_for_evictions(&second);
    drop(second);
    wait_for_evictions(&first);

    let mut evictors: Vec<_> = control_plane
        .read_audit_log()
        .into_iter()
        .filter(|request| request.resource == "pods/eviction")
        .map(|request| request.user)
        .collect();
    evictors.dedup();
    assert_eq!(evictors, [&*users[0].name, &users[1].name, &users[0].name]);
    assert_eq!(control_plane.api.try_get(LEASE_PATH).unwrap()["spec"]["leaseTransitions"], 2);
}

#[test]
fn lease_expiry_ignores_renew_time_and_the_lease_is_released_on_exit() {
    let spec =
        json!({ "holderIdentity": "other", "leaseDurationSeconds": 3, "renewTime": "2001-01-01T00:00:00.000000Z" });
    let lease = json!({ "metadata": { "namespace": "kube-system" }, "spec": spec });
    let control_plane = ControlPlane::start(
        build_tainted_cluster(1).object("coordination.k8s.io/v1/Lease", "descheduler", lease).objects,
    );

    let mut run = start_descheduler(&control_plane, &build_taint_policy(NO_PACING), &ELECTION_FLAGS);
    run.wait_for_log(CYCLE_END_MESSAGE);
    run.terminate();

    assert_eq!(run.wait_for_exit(), Some(0));
    let lease_requests = control_plane.read_audit_log().into_iter().filter(|request| request.resource == "leases");
    assert!(lease_requests.take_while(|request| request.verb == "get").count() > 1);
    assert_eq!(get_string(&control_plane.api.try_get(LEASE_PATH).unwrap(), "/spec/holderIdentity"), "");
}

#[test]
fn lease_is_renewed_while_the_main_thread_is_blocked() {
    let (control_plane, policy) =
        (ControlPlane::start(build_tainted_cluster(1).objects), build_taint_policy(NO_PACING));
    let run = start_descheduler(&control_plane, &policy, &ELECTION_FLAGS);
    run.wait_for_log(CYCLE_END_MESSAGE);

    // Reloading the policy from a FIFO blocks the main thread, as a long plan does.
    let policy_path = control_plane.write_file("policy.yaml", &policy);
    let fifo_path = policy_path.with_extension("fifo");
    assert!(Command::new("mkfifo").arg(&fifo_path).status().unwrap().success());
    fs::rename(&fifo_path, &policy_path).unwrap();
    let opener = thread::spawn({
        let path = policy_path.clone();
        move || fs::OpenOptions::new().write(true).open(path).unwrap()
    });
    wait_until("the descheduler has opened the FIFO", || opener.is_finished());
    let mut fifo = opener.join().unwrap();
    let longer_than_renew_deadline = Duration::from_secs(6);
    thread::sleep(longer_than_renew_deadline);

    let cycle_count = run.count_in_log(CYCLE_END_MESSAGE);
    fs::remove_file(&policy_path).unwrap();
    control_plane.write_file("policy.yaml", &policy);
    fifo.write_all(policy.as_bytes()).unwrap();
    drop(fifo);
    wait_until("two more cycles have run", || run.count_in_log(CYCLE_END_MESSAGE) > cycle_count + 1);
    assert_eq!(run.count_in_log("Leader lost"), 0);
    assert_eq!(run.count_in_log("Successfully acquired lease"), 1);
}
