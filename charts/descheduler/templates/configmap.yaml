{{- with include "descheduler.policy" . }}
apiVersion: v1
kind: ConfigMap
{{ include "descheduler.metadata" (dict "root" $) }}
data:
  policy.yaml: | {{- nindent 4 . }}
{{- end }}
