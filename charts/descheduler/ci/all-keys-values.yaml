# Sets every key of values.yaml and values.schema.json. A key keeps its default only where a comment says why.
# Render it with `--set kind=CronJob` to exercise the CronJob keys.
kind: Deployment

image: {repository: registry.example.com/platform/descheduler, tag: all-keys, pullPolicy: Always}
imagePullSecrets: [{name: platform-registry}]

nameOverride: rebalancer
fullnameOverride: platform-rebalancer
# The live test requests its service account token in this namespace.
namespaceOverride: default
commonLabels: {example.com/team: platform}

command: [/usr/local/bin/descheduler]
cmdOptions:
  v: 2
  state-configmap: default/platform-rebalancer-history

# No other version is accepted.
deschedulerPolicyAPIVersion: descheduler/v1alpha2
deschedulerPolicy:
  maxNoOfPodsToEvictTotal: 7
  # The live test shares one cluster between these files, so this run must evict all of its pods.
  maxUnavailablePerWorkload: 100%
  metricsProviders: [{source: KubernetesMetrics}]
  profiles:
    - name: "{{ .Release.Name }}-taints"
      plugins:
        deschedule:
          enabled: [RemovePodsViolatingNodeTaints]
      pluginConfig:
        - name: RemovePodsViolatingNodeTaints
          args:
            excludedTaints: [example.com/reserved]

# No other version is served.
cronJobApiVersion: batch/v1
schedule: "17 */3 * * *"
suspend: true
timeZone: Europe/Lisbon
startingDeadlineSeconds: 45
activeDeadlineSeconds: 900
ttlSecondsAfterFinished: 7200
successfulJobsHistoryLimit: 0
failedJobsHistoryLimit: 4
cronJobAnnotations: {example.com/annotated: cronjob}
cronJobLabels: {example.com/labelled: cronjob}
jobAnnotations: {example.com/annotated: job}
jobLabels: {example.com/labelled: job}

deschedulingInterval: 11m
replicas: 3
deploymentAnnotations: {example.com/annotated: deployment}

leaderElection:
  enabled: true
  resourceNamespace: default
  # This accepted misspelling overrides resourceNamespace.
  resourceNamescape: kube-public
  resourceName: platform-rebalancer
  # No other lock type is supported.
  resourceLock: leases
  leaseDuration: 40s
  renewDeadline: 25s
  retryPeriod: 3s

readinessProbe: {periodSeconds: 7, timeoutSeconds: 2, failureThreshold: 6}

podDisruptionBudget:
  enabled: true
  minAvailable: 2
  maxUnavailable: 34%
  unhealthyPodEvictionPolicy: AlwaysAllow
  annotations: {example.com/annotated: poddisruptionbudget}

service: {enabled: true, ipFamilyPolicy: SingleStack, ipFamilies: [IPv4]}

serviceMonitor:
  enabled: true
  apiVersion: azmonitoring.coreos.com/v1
  namespace: observability
  additionalLabels: {example.com/prometheus: platform}
  interval: 45s
  honorLabels: false
  insecureSkipVerify: false
  serverName: platform-rebalancer.default.svc
  metricRelabelings: [{action: labeldrop, regex: profile}]
  relabelings: [{targetLabel: release, replacement: "{{ .Release.Name }}"}]

resources:
  requests: {cpu: 150m, memory: 96Mi}
  limits: {cpu: "2", memory: 384Mi}
ports: [{name: https, containerPort: 10258}]
livenessProbe: {initialDelaySeconds: 12, periodSeconds: 35, timeoutSeconds: 8, failureThreshold: 4}
securityContext: {runAsUser: 20001, runAsGroup: 20001}
podSecurityContext:
  seccompProfile: {type: RuntimeDefault}

priorityClassName: system-node-critical
podAnnotations: {example.com/annotated: pod}
podLabels: {example.com/labelled: pod}
nodeSelector: {example.com/pool: system}
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 30
        preference:
          matchExpressions: [{key: example.com/spot, operator: DoesNotExist}]
tolerations: [{key: example.com/reserved, operator: Exists, effect: NoSchedule}]
topologySpreadConstraints:
  - maxSkew: 2
    topologyKey: example.com/rack
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {app.kubernetes.io/name: rebalancer}
dnsConfig:
  searches: [platform.example.com]
initContainers:
  - name: validate-policy
    image: registry.example.com/platform/descheduler:all-keys
    args: [validate, --policy-config-file=/policy-dir/policy.yaml]
    volumeMounts: [{name: policy-volume, mountPath: /policy-dir}]

# The live test runs with the roles and the service account that the chart creates.
rbac: {create: true, surge: true}
serviceAccount:
  create: true
  name: platform-rebalancer-account
  annotations: {example.com/annotated: serviceaccount}
  automountServiceAccountToken: false

automountServiceAccountToken: false
extraServiceAccountVolumes:
  - name: api-credentials
    projected:
      sources:
        - serviceAccountToken: {path: token, expirationSeconds: 1800}
        - configMap: {name: kube-root-ca.crt}
extraServiceAccountVolumeMounts:
  - {name: api-credentials, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
