{{- /*
Removes the release's taints and gates, and reverts its surges when it loses its permission to patch nodes or pods: at an
uninstall, and at an upgrade that disables those features or turns on a dry run. Its own permission lasts only as long
as the hook.
*/}}
{{- if .Values.rbac.create }}
{{- $fullname := include "descheduler.fullname" . }}
{{- $needs := include "descheduler.needs" . | fromYaml }}
{{- $writes := not (include "descheduler.isFlagEnabled" (list . "dry-run")) }}
{{- $isPatched := dict "nodes" (and $needs.taints $writes) "pods" (and (or $needs.release $needs.nomination) $writes (include "descheduler.canGrantSurge" .)) }}
{{- $hooks := list }}
{{- $resources := list }}
{{- range $resource, $isGranted := $isPatched }}
  {{- if $isGranted }}
    {{- $hooks = append $hooks "post-delete" }}
    {{- $resources = append $resources $resource }}
  {{- else }}
    {{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $fullname).rules }}
      {{- if and (has $resource .resources) (has "patch" .verbs) }}
        {{- $hooks = append $hooks "post-upgrade" }}
        {{- $resources = append $resources $resource }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if $hooks }}
{{- $name := print (trunc 55 $fullname | trimSuffix "-") "-cleanup" }}
{{- $state := include "descheduler.state" . | fromYaml }}
{{- $annotations := dict "helm.sh/hook" (uniq $hooks | join ",") "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
{{ include "descheduler.metadata" (dict "root" . "name" $name "annotations" $annotations) }}
{{ include "descheduler.boundRole" (dict "root" . "name" $name "clusterWide" true "annotations" $annotations "serviceAccount" $name) }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch]}
  - {apiGroups: [""], resources: {{ toJson $resources }}, verbs: [patch]}
  {{- if has "pods" $resources }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
{{ include "descheduler.surgePolicy" (dict "root" . "name" $name "annotations" $annotations "serviceAccount" $name) }}
  {{- end }}
---
apiVersion: batch/v1
kind: Job
{{ include "descheduler.metadata" (dict "root" . "name" $name "annotations" (merge (dict "helm.sh/hook-weight" "1") $annotations)) }}
spec:
  backoffLimit: 2
  template:
    {{- with include "descheduler.omitEmpty" (dict "labels" .Values.podLabels "annotations" .Values.podAnnotations) }}
    metadata: {{- nindent 6 . }}
    {{- end }}
    spec:
      serviceAccountName: {{ quote $name }}
      restartPolicy: Never
      {{- include "descheduler.omitEmpty" (pick .Values "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations") | nindent 6 }}
      {{- with .Values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: cleanup
          image: {{ include "descheduler.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [cleanup, {{ print "--state-configmap=" $state.namespace "/" $state.name | quote }}]
          {{- include "descheduler.omitEmpty" (pick .Values "command" "resources" "securityContext") | nindent 10 }}
{{- end }}
{{- end }}
