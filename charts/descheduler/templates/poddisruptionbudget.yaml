{{- $pdb := .Values.podDisruptionBudget | default dict }}
{{- if and $pdb.enabled (eq .Values.kind "Deployment") }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "descheduler.metadata" (dict "root" . "annotations" $pdb.annotations) }}
spec:
  selector:
    matchLabels: {{- include "descheduler.selectorLabels" . | nindent 6 }}
  {{- /* The API takes only one, and minAvailable is set by default. */}}
  {{- if or $pdb.maxUnavailable (and (not $pdb.minAvailable) (eq (toString $pdb.maxUnavailable) "0")) }}
  maxUnavailable: {{ $pdb.maxUnavailable }}
  {{- else }}
  minAvailable: {{ $pdb.minAvailable | default 0 }}
  {{- end }}
  {{- with $pdb.unhealthyPodEvictionPolicy }}
  unhealthyPodEvictionPolicy: {{ . }}
  {{- end }}
{{- end }}
