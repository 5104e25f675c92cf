{{/* Names and selector labels match the kubernetes-sigs chart, so that its releases upgrade in place. */}}

{{- define "descheduler.truncateName" -}}
{{ trunc 63 . | trimSuffix "-" }}
{{- end }}

{{- define "descheduler.name" -}}
{{ include "descheduler.truncateName" (.Values.nameOverride | default .Chart.Name) }}
{{- end }}

{{- define "descheduler.fullname" -}}
{{- $app := .Values.nameOverride | default .Chart.Name }}
{{- $derived := contains $app .Release.Name | ternary .Release.Name (print .Release.Name "-" $app) }}
{{- include "descheduler.truncateName" (.Values.fullnameOverride | default $derived) }}
{{- end }}

{{- define "descheduler.webhookName" -}}
{{ include "descheduler.fullname" . | trunc 55 | trimSuffix "-" }}-webhook
{{- end }}

{{- define "descheduler.namespace" -}}
{{ include "descheduler.truncateName" (.Values.namespaceOverride | default .Release.Namespace) }}
{{- end }}

{{- define "descheduler.serviceAccountName" -}}
{{- $account := .Values.serviceAccount }}
{{- coalesce $account.name (and $account.create (include "descheduler.fullname" .)) "default" }}
{{- end }}

{{- define "descheduler.selectorLabels" -}}
app.kubernetes.io/name: {{ include "descheduler.name" . | quote }}
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* Takes `root`, and optionally `name`, `namespace`, `clusterWide`, `labels` and `annotations`. */}}
{{- define "descheduler.metadata" -}}
{{- $root := .root }}
{{- $labels := include "descheduler.selectorLabels" $root | fromYaml }}
{{- $chart := print $root.Chart.Name "-" $root.Chart.Version | replace "+" "_" }}
{{- $_ := set $labels "helm.sh/chart" (include "descheduler.truncateName" $chart) }}
{{- $_ = set $labels "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- $labels = mergeOverwrite $labels ($root.Values.commonLabels | default dict) (.labels | default dict) -}}
metadata:
  name: {{ .name | default (include "descheduler.fullname" $root) | quote }}
  {{- if not .clusterWide }}
  namespace: {{ .namespace | default (include "descheduler.namespace" $root) | quote }}
  {{- end }}
  labels: {{- toYaml $labels | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
