{{- if eq .Values.kind "CronJob" }}
apiVersion: {{ .Values.cronJobApiVersion | default "batch/v1" }}
kind: CronJob
{{ include "descheduler.metadata" (dict "root" . "labels" .Values.cronJobLabels "annotations" .Values.cronJobAnnotations) }}
spec:
  # The eviction limits apply per run, so concurrent runs would exceed them.
  concurrencyPolicy: Forbid
  {{- include "descheduler.omitEmpty" (pick .Values "schedule" "timeZone" "suspend") | nindent 2 }}
  {{- with .Values.startingDeadlineSeconds }}
  startingDeadlineSeconds: {{ int . }}
  {{- end }}
  {{- /* 0 is a valid history limit, so only null is omitted. */}}
  {{- range $key, $limit := pick .Values "successfulJobsHistoryLimit" "failedJobsHistoryLimit" }}
  {{- if not (kindIs "invalid" $limit) }}
  {{ $key }}: {{ int $limit }}
  {{- end }}
  {{- end }}
  jobTemplate:
    {{- with include "descheduler.omitEmpty" (dict "labels" .Values.jobLabels "annotations" .Values.jobAnnotations) }}
    metadata: {{- nindent 6 . }}
    {{- end }}
    spec:
      # A retry would start with fresh eviction limits.
      backoffLimit: 0
      {{- range $key, $seconds := pick .Values "activeDeadlineSeconds" "ttlSecondsAfterFinished" }}
      {{- with $seconds }}
      {{ $key }}: {{ int . }}
      {{- end }}
      {{- end }}
      template: {{- include "descheduler.pod" . | nindent 8 }}
{{- end }}
