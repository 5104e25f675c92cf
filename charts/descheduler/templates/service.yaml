{{- if and (.Values.service).enabled (eq .Values.kind "Deployment") }}
apiVersion: v1
kind: Service
{{ include "descheduler.metadata" (dict "root" .) }}
spec:
  type: ClusterIP
  clusterIP: None
  selector: {{- include "descheduler.selectorLabels" . | nindent 4 }}
  ports:
    - {name: http-metrics, protocol: TCP, port: 10258, targetPort: 10258}
  {{- include "descheduler.omitEmpty" (pick .Values.service "ipFamilyPolicy" "ipFamilies") | nindent 2 }}
{{- end }}
