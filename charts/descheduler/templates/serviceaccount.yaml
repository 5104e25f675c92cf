{{- $account := .Values.serviceAccount }}
{{- if $account.create }}
apiVersion: v1
kind: ServiceAccount
{{ include "descheduler.metadata" (dict "root" . "name" (include "descheduler.serviceAccountName" .) "annotations" $account.annotations) }}
{{- if kindIs "bool" $account.automountServiceAccountToken }}
automountServiceAccountToken: {{ $account.automountServiceAccountToken }}
{{- end }}
{{- end }}
