{{- $monitor := .Values.serviceMonitor | default dict }}
{{- if and $monitor.enabled (eq .Values.kind "Deployment") }}
{{- $name := print (include "descheduler.fullname" .) "-servicemonitor" }}
{{- $namespace := $monitor.namespace | default .Release.Namespace }}
apiVersion: {{ $monitor.apiVersion | default "monitoring.coreos.com/v1" }}
kind: ServiceMonitor
{{ include "descheduler.metadata" (dict "root" . "name" $name "namespace" $namespace "labels" $monitor.additionalLabels) }}
spec:
  jobLabel: jobLabel
  selector:
    matchLabels: {{- include "descheduler.selectorLabels" . | nindent 6 }}
  namespaceSelector:
    matchNames: [{{ include "descheduler.namespace" . | quote }}]
  endpoints:
    - port: http-metrics
      scheme: https
      honorLabels: {{ ne (toString $monitor.honorLabels) "false" }}
      tlsConfig:
        insecureSkipVerify: {{ $monitor.insecureSkipVerify | default false }}
        {{- with $monitor.serverName }}
        serverName: {{ quote . }}
        {{- end }}
      {{- with include "descheduler.omitEmpty" (pick $monitor "interval" "relabelings" "metricRelabelings") }}
      {{- tpl . $ | nindent 6 }}
      {{- end }}
{{- end }}
