//! The plan of `descheduler drain`.

use crate::*;
use fixtures::{cpu, on};
use policy::{Drain, Policy};
use serde_json::json;

fn describe_drain(cluster: &ClusterBuilder, mut drain: Drain) -> String {
    drain.nodes.insert("a".to_owned());
    let (cluster, policy) = (&cluster.build(), &Policy::for_drain(&drain));
    let input = Input { cluster, policy, history: &PersistedState::default(), samples: &Samples::new(), now: NOW };
    describe_methods(&descheduler_planner::plan_drain(input, &drain).plan)
}

#[test]
fn each_protection_of_a_drain_has_its_flag() {
    let nodes = || ClusterBuilder::new().nodes(["a", "b"], cpu("4"));
    let with_pair = |pod| nodes().deployment("web", pod, on(["a", "b"]));
    let with_volume = |source: &str| with_pair(cpu("1").spec(json!({ "volumes": [{ "name": "data", source: {} }] })));
    let job = nodes().job("report", cpu("1").spec(json!({ "restartPolicy": "Never" })), on(["a", "b"]), json!({}));
    let all_flags = Drain {
        evicts_unmanaged_pods: true,
        deletes_empty_dir_data: true,
        allows_lost_work: true,
        allows_downtime: true,
        ..Drain::default()
    };
    for (cluster, expected) in [
        (nodes().surgeable_deployment("web", cpu("1"), on(["a"])), ["surge@1", "surge@1"]),
        (nodes().stateful_set("db", cpu("1"), on(["a"])), ["last-replica", "evict@1"]),
        (nodes().daemon_set("agent", cpu("1"), on(["a", "b"])), ["", ""]),
        (nodes().pod("bare", cpu("1"), "a"), ["protected", "evict@1"]),
        (with_pair(cpu("1").spec(json!({ "priority": 2_000_000_000 }))), ["evict@1", "evict@1"]),
        (
            with_pair(cpu("1"))
                .patch_object("a", json!({ "status": { "conditions": null } }))
                .patch_object("a", json!({ "status": { "conditions": [{ "type": "Ready", "status": "Unknown" }] } })),
            ["evict@1", "evict@1"],
        ),
        (with_pair(cpu("1").annotation("karpenter.sh/do-not-disrupt", "true")), ["protected", "protected"]),
        (with_pair(cpu("1")).pdb("web", 0), ["budget", "budget"]),
        (with_pair(cpu("3")), ["no-fit", "no-fit"]),
        (with_volume("hostPath"), ["evict@1", "evict@1"]),
        (with_volume("emptyDir"), ["protected", "evict@1"]),
        (job.clone(), ["run-to-completion", "evict@1"]),
    ] {
        assert_eq!([Drain::default(), all_flags.clone()].map(|drain| describe_drain(&cluster, drain)), expected);
    }
    assert_eq!(describe_drain(&job, Drain { waits_for_completion: true, ..Drain::default() }), "");
    assert_eq!(describe_drain(&job, Drain { pod_selector: "app=other".parse().unwrap(), ..Drain::default() }), "");
}
