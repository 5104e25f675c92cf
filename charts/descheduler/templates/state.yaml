{{- $state := include "descheduler.state" . | fromYaml }}
{{- $existing := lookup "v1" "ConfigMap" $state.namespace $state.name }}
{{- /* Helm refuses to adopt a ConfigMap that the descheduler, or another release, has created. */}}
{{- $annotations := ($existing.metadata).annotations | default dict }}
{{- $owner := list (get $annotations "meta.helm.sh/release-namespace") (get $annotations "meta.helm.sh/release-name") }}
{{- if or (not $existing) (deepEqual $owner (list .Release.Namespace .Release.Name)) }}
# The descheduler writes `data`. Since none is given here, an upgrade keeps it.
apiVersion: v1
kind: ConfigMap
{{ include "descheduler.metadata" (merge (dict "root" . "annotations" (dict "helm.sh/resource-policy" "keep")) $state) }}
{{- end }}
