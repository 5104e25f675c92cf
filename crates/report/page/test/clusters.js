// The snapshots and policies that the pages under test are made from.

export const MARKUP = `</script><img src=x onerror="document.title='injected'"><!--`;

const ZONE = "topology.kubernetes.io/zone";
const LONG_AGO = "2020-01-01T00:00:00Z";

/** @param {string} name @param {string | undefined} zone @param {object} spec */
export function node(name, zone, spec = {}) {
  const labels = { "kubernetes.io/hostname": name, [ZONE]: zone, note: MARKUP };
  return {
    kind: "Node",
    metadata: { name, labels, annotations: { note: MARKUP } },
    spec,
    status: { allocatable: { cpu: "8", memory: "32Gi", pods: "110" }, nodeInfo: { kubeletVersion: "v1.34.3" } },
  };
}

/**
 * @param {string} namespace @param {string} name @param {string} nodeName
 * @param {{owner?: string, cpu?: string, restarts?: number, spec?: object}} traits
 */
export function pod(namespace, name, nodeName, { owner, cpu = "500m", restarts = 0, spec = {} } = {}) {
  return {
    kind: "Pod",
    metadata: {
      namespace,
      name,
      creationTimestamp: LONG_AGO,
      labels: { app: owner, note: MARKUP },
      annotations: { note: MARKUP },
      ownerReferences: owner ? [{ kind: "ReplicaSet", name: owner, uid: owner }] : [],
    },
    spec: { nodeName, containers: [{ image: "app", resources: { requests: { cpu, memory: "512Mi" } } }], ...spec },
    status: {
      phase: "Running",
      startTime: LONG_AGO,
      conditions: [{ type: "Ready", status: "True" }],
      containerStatuses: [{ restartCount: restarts }],
    },
  };
}

/** @param {string} value */
function tainted(value) {
  return { taints: [{ key: "maintenance", value, effect: "NoSchedule" }] };
}

/** Moves and holds of several strategies, namespaces, outcomes and reasons, with markup wherever it can go. */
export function smallCluster() {
  return [
    node("drained", MARKUP, tainted(MARKUP)),
    node("crowded", "east"),
    node("spare", "east"),
    node("cordoned", "west", { unschedulable: true }),
    node(`node${MARKUP}`, undefined),
    pod("shop", `moved${MARKUP}`, "drained", { owner: "cart" }),
    pod("shop", `held${MARKUP}`, "drained"),
    pod("data", "giant", "drained", { owner: "giant", spec: { nodeSelector: { disk: "none" } } }),
    pod("data", "flaky", "crowded", { owner: "flaky", restarts: 200 }),
    pod("data", "bare", "crowded", { restarts: 200 }),
    ...[0, 1, 2].map((at) => pod("shop", `web-${at}`, "crowded", { owner: "web" })),
  ];
}

/** Every fourth node is tainted, and has two pods that move and two that are held. @param {number} size */
export function largeCluster(size) {
  return Array.from({ length: size }, (_, at) => {
    const name = `node-${at}`;
    if (at % 4) return [node(name, `zone-${at % 3}`)];
    const owners = [`web-${at}`, `cart-${at}`, undefined, undefined];
    const pods = owners.map((owner, nth) => pod(`team-${at % 7}`, `pod-${at}-${nth}`, name, { owner }));
    return [node(name, `zone-${at % 3}`, tainted("soon")), ...pods];
  }).flat();
}

/** @param {object} settings The policy's top-level fields. */
export function policy(settings) {
  const plugins = {
    deschedule: { enabled: ["RemovePodsViolatingNodeTaints", "RemovePodsHavingTooManyRestarts"] },
    balance: { enabled: ["RemoveDuplicates"] },
  };
  const pluginConfig = [
    { name: "RemovePodsViolatingNodeTaints" },
    { name: "RemovePodsHavingTooManyRestarts", args: { podRestartThreshold: 100 } },
    { name: "RemoveDuplicates" },
  ];
  const profiles = [{ name: "default", plugins, pluginConfig }];
  // Most workloads here have one replica.
  return { apiVersion: "descheduler/v1alpha2", kind: "DeschedulerPolicy", allowDowntime: true, profiles, ...settings };
}
