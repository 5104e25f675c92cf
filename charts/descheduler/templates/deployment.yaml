{{- if eq .Values.kind "Deployment" }}
{{- $replicas := max 1 (int .Values.replicas) }}
{{- if and (gt $replicas 1) (not (include "descheduler.isFlagEnabled" (list . "leader-elect"))) }}
{{- fail "Each replica would evict on its own: set leaderElection.enabled=true, or replicas=1" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "descheduler.metadata" (dict "root" . "annotations" .Values.deploymentAnnotations) }}
spec:
  replicas: {{ $replicas }}
  selector:
    matchLabels: {{- include "descheduler.selectorLabels" . | nindent 6 }}
  template: {{- include "descheduler.pod" . | nindent 4 }}
{{- end }}
