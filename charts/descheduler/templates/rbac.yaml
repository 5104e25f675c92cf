{{- if .Values.rbac.create }}
{{- $name := include "descheduler.fullname" . }}
{{- $needs := include "descheduler.needs" . | fromYaml }}
{{- $flags := include "descheduler.flags" . | fromYaml }}
{{- $writes := not (include "descheduler.isFlagEnabled" (list . "dry-run")) }}
{{- $patchesPods := and (or $needs.release $needs.nomination) $writes (include "descheduler.canGrantSurge" .) }}
{{ include "descheduler.boundRole" (dict "root" . "name" $name "clusterWide" true) }}
rules:
  - {apiGroups: [""], resources: [pods, nodes, namespaces], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  {{- if and $needs.eviction $writes }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- end }}
  {{- if $needs.prediction }}
  # To predict where a replacement pod is scheduled.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, resourcequotas, services], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes, csidrivers, csistoragecapacities, storageclasses], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  {{- else if $needs.storageClasses }}
  # For protectedStorageClasses.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch]}
  {{- end }}
  {{- if or $needs.prediction $needs.availability }}
  # To read the replica count and selector of a pod's controller.
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [list, watch]}
  {{- end }}
  {{- if $needs.surge }}
  # To tell whether a pod can move by surge.
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
  {{- end }}
  {{- if $patchesPods }}
  # For surges and nominations. The ValidatingAdmissionPolicy below allows no other patch.
  - {apiGroups: [""], resources: [pods{{ if $needs.nomination }}, pods/status{{ end }}], verbs: [patch]}
  {{- end }}
  {{- if or $needs.prediction $needs.priorityClasses }}
  # For priorityThreshold.name, and to predict whether a replacement is admitted.
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  {{- end }}
  {{- if $needs.metricsApi }}
  # For metricsUtilization.
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
  {{- end }}
  {{- if and $needs.taints $writes }}
  # To add and remove the descheduler-fence taint.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}

{{- if $patchesPods }}
{{ include "descheduler.surgePolicy" (dict "root" . "name" $name "serviceAccount" (include "descheduler.serviceAccountName" .)) }}
{{- end }}

{{- if $needs.nodeGroups }}
{{ include "descheduler.boundRole" (dict "root" . "name" (print $name "-node-groups") "namespace" "kube-system") }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get]}
{{- end }}

{{- $state := include "descheduler.state" . | fromYaml }}
{{ include "descheduler.boundRole" (dict "root" . "name" (print $name "-state") "namespace" $state.namespace) }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ quote $state.name }}], verbs: [get{{ if $writes }}, update{{ end }}]}

{{- if include "descheduler.isFlagEnabled" (list . "leader-elect") }}
{{- $namespace := index $flags "leader-elect-resource-namespace" | default "kube-system" }}
{{- $lease := index $flags "leader-elect-resource-name" | default "descheduler" }}
{{ include "descheduler.boundRole" (dict "root" . "name" (print $name "-leader-election") "namespace" $namespace) }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ quote $lease }}], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
{{- end }}

{{- with $needs.secret }}
{{- $message := "The Prometheus secretReference needs both a namespace and a name" }}
{{ include "descheduler.boundRole" (dict "root" $ "name" (print $name "-prometheus-token") "namespace" (required $message .namespace)) }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ required $message .name | quote }}], verbs: [get]}
{{- end }}
{{- end }}
