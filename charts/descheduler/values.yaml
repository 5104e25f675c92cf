# A CronJob runs one cycle per Job. A Deployment stays up, so it can be scraped.
kind: CronJob

image:
  # Point this at the registry that you pushed the image to.
  repository: descheduler
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
commonLabels: {}

## Flags and policy

command: [/bin/descheduler]
# Each entry becomes --key=value. The RBAC roles are derived from dry-run, state-configmap and the leader-elect flags.
cmdOptions:
  v: 3

deschedulerPolicyAPIVersion: descheduler/v1alpha2
# Rendered as a template. The RBAC roles are derived from it. To use your own ConfigMap, set it to null:
# Helm would merge {} with this default.
deschedulerPolicy:
  profiles:
    - name: default
      plugins:
        deschedule:
          enabled:
            - RemovePodsHavingTooManyRestarts
            - RemovePodsViolatingNodeTaints
            - RemovePodsViolatingNodeAffinity
            - RemovePodsViolatingInterPodAntiAffinity
        balance:
          enabled:
            - RemoveDuplicates
            - RemovePodsViolatingTopologySpreadConstraint
            - LowNodeUtilization
      pluginConfig:
        - name: DefaultEvictor
          args:
            podProtections:
              defaultDisabled: [PodsWithLocalStorage]
              extraEnabled: [PodsWithPVC]
        - name: RemovePodsHavingTooManyRestarts
          args:
            podRestartThreshold: 100
            includingInitContainers: true
        - name: RemovePodsViolatingNodeTaints
        - name: RemovePodsViolatingNodeAffinity
          args:
            nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]
        - name: RemovePodsViolatingInterPodAntiAffinity
        - name: RemoveDuplicates
        - name: RemovePodsViolatingTopologySpreadConstraint
        - name: LowNodeUtilization
          args:
            thresholds: {cpu: 20, memory: 20, pods: 20}
            targetThresholds: {cpu: 50, memory: 50, pods: 50}

## CronJob only

cronJobApiVersion: batch/v1
schedule: "*/2 * * * *"
suspend: false
# If these are unset, the Kubernetes defaults apply.
# timeZone: Etc/UTC
# startingDeadlineSeconds: 120
# activeDeadlineSeconds: 600
# ttlSecondsAfterFinished: 3600
# successfulJobsHistoryLimit: 3
# failedJobsHistoryLimit: 1
cronJobAnnotations: {}
cronJobLabels: {}
jobAnnotations: {}
jobLabels: {}

## Deployment only

deschedulingInterval: 5m
# More than one needs leader election.
replicas: 1
deploymentAnnotations: {}

leaderElection: {}
#  enabled: true
#  resourceNamespace: kube-system
#  resourceName: descheduler
#  resourceLock: leases
#  leaseDuration: 15s
#  renewDeadline: 10s
#  retryPeriod: 2s

readinessProbe:
  httpGet:
    scheme: HTTPS
    port: 10258
    path: /readyz
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3

# With one replica, minAvailable: 1 blocks node drains.
podDisruptionBudget:
  enabled: false
  minAvailable: 1
  # If set, it overrides minAvailable.
  maxUnavailable: ""
  # unhealthyPodEvictionPolicy: AlwaysAllow
  annotations: {}

# A headless Service for /metrics.
service:
  enabled: false
  ipFamilyPolicy: ""
  ipFamilies: []

# Requires service.enabled.
serviceMonitor:
  enabled: false
  apiVersion: monitoring.coreos.com/v1
  # Empty means the release's namespace.
  namespace: ""
  additionalLabels: {}
  interval: ""
  # Keeps the evicted pod's namespace in the `namespace` label.
  honorLabels: true
  # The certificate is self-signed unless you supply one.
  insecureSkipVerify: true
  serverName: ""
  # Both lists are rendered as templates.
  metricRelabelings: []
  relabelings: []

## The pod

resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {cpu: 500m, memory: 256Mi}

ports:
  - containerPort: 10258
    protocol: TCP

livenessProbe:
  httpGet:
    scheme: HTTPS
    port: 10258
    path: /healthz
  initialDelaySeconds: 5
  periodSeconds: 20
  timeoutSeconds: 5
  failureThreshold: 3

securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  readOnlyRootFilesystem: true
  privileged: false
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
podSecurityContext: {}

# At this priority, the default protections keep it from evicting itself.
priorityClassName: system-cluster-critical
podAnnotations: {}
podLabels: {}
nodeSelector: {}
affinity: {}
tolerations: []
topologySpreadConstraints: []
dnsConfig: {}
initContainers: []

## RBAC and service account

rbac:
  create: true
  # Whether to grant the permission to patch pods, together with the ValidatingAdmissionPolicy that limits it. Without
  # it, no pod moves by surge. Null means on Kubernetes 1.30 or later.
  surge: null

serviceAccount:
  create: true
  # Empty means the release's full name, or `default` if none is created.
  name: ""
  annotations: {}
  # automountServiceAccountToken: false

# automountServiceAccountToken: false
# For projecting the token yourself. Both are ignored while automountServiceAccountToken is true.
extraServiceAccountVolumes: []
extraServiceAccountVolumeMounts: []
