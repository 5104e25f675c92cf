//! How good the converged placement is, on seeded clusters.

use crate::*;
use fastrand::Rng;
use serde_json::json;
use std::collections::HashSet;

/// Millicores and MiB.
type Size = [usize; 2];
const NODE_SIZE: Size = [8000, 32 << 10];

fn fits_node(pods: &[Size], pod: Size) -> bool {
    (0..2).all(|index| pods.iter().map(|other| other[index]).sum::<usize>() + pod[index] <= NODE_SIZE[index])
}

/// Returns the cluster, and the sizes of each node's pods.
fn generate_underutilized_cluster(seed: u64) -> (ClusterBuilder, Vec<Vec<Size>>) {
    let mut rng = Rng::with_seed(seed);
    let names: Vec<_> = (0..rng.usize(10..40)).map(|index| format!("n{index}")).collect();
    let mut cluster =
        ClusterBuilder::new().nodes(names.iter().map(String::as_str), cpu("8").resource("memory", "32Gi"));
    let mut nodes = vec![Vec::new(); names.len()];
    for index in 0..names.len() * 2 / 3 {
        let size = [rng.choice([250, 500, 1000, 1500, 3000]).unwrap(), rng.choice([512, 2048, 4096, 12288]).unwrap()];
        let mut replica_nodes = Vec::new();
        for _ in 0..rng.usize(2..7) {
            let node = rng.usize(..names.len());
            if fits_node(&nodes[node], size) {
                nodes[node].push(size);
                replica_nodes.push(names[node].clone());
            }
        }
        let pod = cpu(&format!("{}m", size[0])).resource("memory", &format!("{}Mi", size[1]));
        cluster = cluster.deployment(&format!("w{index}"), pod, replica_nodes);
    }
    (cluster, nodes)
}

/// The baseline drains the emptiest node first, and chooses the fullest node that fits each pod.
fn count_baseline_nodes(mut nodes: Vec<Vec<Size>>) -> usize {
    let get_load = |pods: &Vec<Size>| {
        (0..2).map(|index| pods.iter().map(|pod| 1000 * pod[index] / NODE_SIZE[index]).sum::<usize>()).max()
    };
    nodes.sort_by_key(get_load);
    for drained in 0..nodes.len() {
        let mut trial = nodes.clone();
        let mut pods = std::mem::take(&mut trial[drained]);
        pods.sort_unstable();
        let place = |pod: Size| {
            let fitting = trial.iter_mut().filter(|pods| !pods.is_empty() && fits_node(pods, pod));
            fitting.max_by_key(|pods| get_load(pods)).map(|pods| pods.push(pod)).is_some()
        };
        if pods.into_iter().rev().all(place) {
            nodes = trial;
        }
    }
    nodes.iter().filter(|pods| !pods.is_empty()).count()
}

#[test]
fn consolidation_ends_near_the_lower_bound_and_moves_no_pod_twice() {
    let plugin = ("ConsolidateNodes", "thresholds: {cpu: 100, memory: 100}, maxNodesToProcess: 3, fenceDuration: 24h");
    let (mut start, mut bound, mut baseline) = (0, 0, 0);
    // Nodes, moves and repeated moves, without and with nomination.
    let mut totals = [[0; 3]; 2];
    for seed in 0..12 {
        let (cluster, nodes) = generate_underutilized_cluster(seed);
        let count_needed =
            |index: usize| nodes.iter().flatten().map(|pod| pod[index]).sum::<usize>().div_ceil(NODE_SIZE[index]);
        start += nodes.iter().filter(|pods| !pods.is_empty()).count();
        bound += count_needed(0).max(count_needed(1));
        baseline += count_baseline_nodes(nodes);
        for (total, nominates) in totals.iter_mut().zip([false, true]) {
            let settings = format!("allowDowntime: true\nnominateDestinations: {nominates}");
            let simulation = run_simulation(&cluster, &build_policy_text(&settings, &[plugin]), &[], 40);
            assert_eq!((&simulation.verdict, simulation.after.figures.pods_without_node), (&Verdict::Converges, 0));
            let pods: HashSet<_> = simulation.list_moves().map(|pod_move| &pod_move.eviction.pod.key).collect();
            let move_count = simulation.list_moves().count();
            *total = [
                total[0] + simulation.after.figures.nodes_in_use,
                total[1] + move_count,
                total[2] + move_count - pods.len(),
            ];
        }
    }
    println!("nodes: {start} at the start, {bound} by the lower bound, {baseline} by the baseline");
    println!("nodes, moves and repeated moves: {:?} by prediction, {:?} by nomination", totals[0], totals[1]);
    // The baseline chooses its destinations, which only nomination can do.
    assert!(100 * totals[0][0] <= 103 * baseline && (bound..baseline).contains(&totals[1][0]));
    assert_eq!([totals[0][2], totals[1][2]], [0, 0]);
}

#[test]
fn three_overutilized_nodes_of_ten_are_fixed_although_the_scheduler_prefers_them() {
    let args = "thresholds: {cpu: 30}, targetThresholds: {cpu: 70}, metricsUtilization: {source: KubernetesMetrics}";
    let policy = build_policy_text("", &[("LowNodeUtilization", args)]);
    let (case_count, mut fixed_count) = (75, 0);
    for seed in 0..case_count {
        let mut rng = Rng::with_seed(seed);
        let names: Vec<_> = (0..10).map(|index| format!("n{index}")).collect();
        let mut cluster = ClusterBuilder::new().nodes(names.iter().map(String::as_str), cpu("10"));
        let (mut usages, mut pod_usages) = (vec![0; 10], Vec::new());
        for (node, name) in names.iter().enumerate() {
            // The first three use much more than they request. The others have room for the excess.
            let (request, used) = if node < 3 {
                (rng.u32(100..400), rng.u32(1300..1600))
            } else {
                (rng.u32(300..900), rng.u32(200..450))
            };
            let app = format!("app-{name}");
            cluster = cluster.deployment(&app, cpu(&format!("{request}m")), vec![name.clone(); 6]);
            for index in 0..6 {
                let body = json!({ "containers": [{ "usage": { "cpu": format!("{used}m") } }] });
                cluster = cluster.object("metrics.k8s.io/v1beta1/PodMetrics", &format!("{app}-{index}"), body);
            }
            let body = json!({ "timestamp": "2026-01-02T00:00:00Z", "usage": { "cpu": format!("{}m", 6 * used), "memory": "1Gi" } });
            cluster = cluster.object("metrics.k8s.io/v1beta1/NodeMetrics", name, body);
            usages[node] = 6 * used;
            pod_usages.push(used);
        }

        let simulation = run_simulation(&cluster, &policy, &[], 10);

        let parse_index = |name: &str| name.split('n').nth(1).unwrap()[..1].parse::<usize>().unwrap();
        for pod_move in simulation.list_moves() {
            let descheduler_simulation::MoveResult::Placed(destination) = &pod_move.result else {
                panic!("seed {seed}")
            };
            let used = pod_usages[parse_index(&pod_move.eviction.pod.key.name)];
            usages[parse_index(pod_move.eviction.pod.node.as_ref().unwrap())] -= used;
            usages[parse_index(destination)] += used;
        }
        fixed_count += u64::from(usages.iter().all(|&used| used <= 7000));
    }
    println!("{fixed_count} of {case_count} cases are fixed");
    assert!(10 * fixed_count >= 9 * case_count);
}

#[test]
fn pending_pods_that_cannot_be_helped_do_not_keep_a_later_one_waiting() {
    let nodes = ClusterBuilder::new().nodes(["a", "b"], cpu("4")).deployment("web", cpu("1"), on(["a", "a", "b", "b"]));
    let add_oversized = |cluster: ClusterBuilder, index: u32| {
        cluster.deployment(&format!("huge{index}"), cpu(&(5 + index).to_string()), on([""]))
    };
    let cluster = (0..30).fold(nodes, add_oversized).deployment("later", cpu("3"), on([""]));

    let simulation = run_simulation(&cluster, &build_policy_text("", &[("MakeRoomForPendingPods", "")]), &[], 9);

    assert_eq!(simulation.after.figures.pods_without_node, 30);
}
