{{/* A binding and the head of its role, whose `rules` must follow. Takes `root`, `name`, `namespace` or `clusterWide`,
and optionally `annotations` and `serviceAccount`. */}}
{{- define "descheduler.boundRole" -}}
{{- $kind := empty .clusterWide | ternary "Role" "ClusterRole" -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "descheduler.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .serviceAccount | default (include "descheduler.serviceAccountName" .root) | quote }}
    namespace: {{ include "descheduler.namespace" .root | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "descheduler.metadata" . }}
{{- end }}
