# The sample cluster of --demo. The north zone has just come back, and west-2 is tainted for maintenance.
apiVersion: v1
kind: List
items:
- kind: Node
  metadata: {name: east-1, labels: {kubernetes.io/hostname: east-1, topology.kubernetes.io/zone: east}}
  status: &node {allocatable: {cpu: 8, memory: 32Gi, pods: 110}, nodeInfo: {kubeletVersion: v1.34.3}}
- kind: Node
  metadata: {name: east-2, labels: {kubernetes.io/hostname: east-2, topology.kubernetes.io/zone: east}}
  status: *node
- kind: Node
  metadata: {name: north-1, labels: {kubernetes.io/hostname: north-1, topology.kubernetes.io/zone: north}}
  status: *node
- kind: Node
  metadata: {name: north-2, labels: {kubernetes.io/hostname: north-2, topology.kubernetes.io/zone: north}}
  status: *node
- kind: Node
  metadata: {name: west-1, labels: {kubernetes.io/hostname: west-1, topology.kubernetes.io/zone: west}}
  status: *node
- kind: Node
  metadata: {name: west-2, labels: {kubernetes.io/hostname: west-2, topology.kubernetes.io/zone: west}}
  spec: {taints: [{key: maintenance, effect: NoSchedule}]}
  status: *node
- kind: PodDisruptionBudget
  metadata: {namespace: shop, name: queue}
  spec: {selector: {matchLabels: {app: queue}}}
  status: {disruptionsAllowed: 0, currentHealthy: 2, desiredHealthy: 2}

- kind: Pod
  metadata: &web
    namespace: shop
    name: web-0
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {app: web}
    ownerReferences: [{kind: ReplicaSet, name: web, uid: web}]
  spec: &web-spec
    nodeName: east-1
    containers: [{image: web, resources: {requests: {cpu: 700m, memory: 2Gi}}}]
    topologySpreadConstraints:
    - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
  status: &running {phase: Running, startTime: "2026-01-01T00:00:00Z", conditions: [{type: Ready, status: "True"}]}
- {kind: Pod, metadata: {<<: *web, name: web-1}, spec: {<<: *web-spec, nodeName: east-1}, status: *running}
- {kind: Pod, metadata: {<<: *web, name: web-2}, spec: {<<: *web-spec, nodeName: east-2}, status: *running}
- {kind: Pod, metadata: {<<: *web, name: web-3}, spec: {<<: *web-spec, nodeName: west-1}, status: *running}
- {kind: Pod, metadata: {<<: *web, name: web-4}, spec: {<<: *web-spec, nodeName: west-1}, status: *running}
- {kind: Pod, metadata: {<<: *web, name: web-5}, spec: {<<: *web-spec, nodeName: west-1}, status: *running}

- kind: Pod
  metadata: &cart
    namespace: shop
    name: cart-0
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {app: cart}
    ownerReferences: [{kind: ReplicaSet, name: cart, uid: cart}]
  spec: &cart-spec
    nodeName: east-2
    containers: [{image: cart, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
  status: *running
- {kind: Pod, metadata: {<<: *cart, name: cart-1}, spec: {<<: *cart-spec, nodeName: east-2}, status: *running}
- {kind: Pod, metadata: {<<: *cart, name: cart-2}, spec: {<<: *cart-spec, nodeName: west-1}, status: *running}

- kind: Pod
  metadata: &search
    namespace: shop
    name: search-0
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {app: search}
    ownerReferences: [{kind: ReplicaSet, name: search, uid: search}]
  spec: &search-spec
    nodeName: west-1
    containers: [{image: search, resources: {requests: {cpu: 1, memory: 4Gi}}}]
  status: *running
- {kind: Pod, metadata: {<<: *search, name: search-1}, spec: {<<: *search-spec, nodeName: west-2}, status: *running}

- kind: Pod
  metadata: &ingress
    namespace: shop
    name: ingress-0
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {app: ingress}
    ownerReferences: [{kind: ReplicaSet, name: ingress, uid: ingress}]
  spec: &ingress-spec
    nodeName: east-1
    containers: [{image: ingress, resources: {requests: {cpu: 200m, memory: 256Mi}}, ports: [{hostPort: 443}]}]
  status: *running
- {kind: Pod, metadata: {<<: *ingress, name: ingress-1}, spec: {<<: *ingress-spec, nodeName: east-2}, status: *running}
- {kind: Pod, metadata: {<<: *ingress, name: ingress-2}, spec: {<<: *ingress-spec, nodeName: north-1}, status: *running}
- {kind: Pod, metadata: {<<: *ingress, name: ingress-3}, spec: {<<: *ingress-spec, nodeName: north-2}, status: *running}
- {kind: Pod, metadata: {<<: *ingress, name: ingress-4}, spec: {<<: *ingress-spec, nodeName: west-1}, status: *running}
- {kind: Pod, metadata: {<<: *ingress, name: ingress-5}, spec: {<<: *ingress-spec, nodeName: west-2}, status: *running}

- kind: Pod
  metadata:
    namespace: shop
    name: postgres-0
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {app: postgres}
    ownerReferences: [{kind: StatefulSet, name: postgres, uid: postgres}]
  spec:
    nodeName: west-2
    containers: [{image: postgres, resources: {requests: {cpu: 2, memory: 8Gi}}}]
    volumes: [{persistentVolumeClaim: {claimName: data}}]
  status: *running

- kind: Pod
  metadata: &queue
    namespace: shop
    name: queue-0
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {app: queue}
    ownerReferences: [{kind: StatefulSet, name: queue, uid: queue}]
  spec: &queue-spec
    nodeName: east-2
    containers: [{image: queue, resources: {requests: {cpu: 500m, memory: 2Gi}}}]
  status: *running
- {kind: Pod, metadata: {<<: *queue, name: queue-1}, spec: {<<: *queue-spec, nodeName: west-2}, status: *running}

- kind: Pod
  metadata:
    namespace: shop
    name: render-0
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {app: render}
    ownerReferences: [{kind: ReplicaSet, name: render, uid: render}]
  spec:
    nodeName: east-1
    containers: [{image: render, resources: {requests: {cpu: 3500m, memory: 8Gi}}}]
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [east-1]}]}}
  status: *running

- kind: Pod
  metadata:
    namespace: shop
    name: mailer-0
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {app: mailer}
    ownerReferences: [{kind: ReplicaSet, name: mailer, uid: mailer}]
  spec:
    nodeName: east-2
    containers: [{image: mailer, resources: {requests: {cpu: 100m, memory: 128Mi}}}]
  status: {phase: Running, containerStatuses: [{restartCount: 142, state: {waiting: {reason: CrashLoopBackOff}}}]}

- {apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: admin}}
- kind: Pod
  metadata:
    namespace: shop
    name: admin-0
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {app: admin, pod-template-hash: 5d8f}
    ownerReferences: [{kind: ReplicaSet, name: admin-5d8f, uid: admin}]
  spec:
    nodeName: west-2
    containers: [{image: admin, resources: {requests: {cpu: 100m, memory: 256Mi}}}]
  status: *running
