{{/* The pod template of both kinds. */}}
{{- define "descheduler.pod" -}}
{{- $values := .Values }}
{{- $isDeployment := eq $values.kind "Deployment" }}
{{- $annotations := dict "checksum/config" (include "descheduler.policy" . | sha256sum) }}
{{- $flags := include "descheduler.flags" . | fromYaml }}
{{- $nominates := (include "descheduler.needs" . | fromYaml).nomination }}
{{- $labels := include "descheduler.selectorLabels" . | fromYaml }}
{{- $projectsToken := not $values.automountServiceAccountToken -}}
metadata:
  labels: {{- merge $labels ($values.podLabels | default dict) | toYaml | nindent 4 }}
  annotations: {{- mergeOverwrite $annotations ($values.podAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "descheduler.serviceAccountName" . | quote }}
  {{- if kindIs "bool" $values.automountServiceAccountToken }}
  automountServiceAccountToken: {{ $values.automountServiceAccountToken }}
  {{- end }}
  {{- if not $isDeployment }}
  restartPolicy: Never
  {{- end }}
  {{- include "descheduler.omitEmpty" (pick $values "priorityClassName" "imagePullSecrets" "dnsConfig" "initContainers" "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints") | nindent 2 }}
  {{- with $values.podSecurityContext }}
  securityContext: {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: {{ .Chart.Name }}
      image: {{ include "descheduler.image" . }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        {{- range $flag, $value := $flags }}
        - {{ kindIs "invalid" $value | ternary (print "--" $flag) (print "--" $flag "=" $value) | quote }}
        {{- end }}
      {{- include "descheduler.omitEmpty" (pick $values "command" "ports" "resources" "securityContext" "livenessProbe" (ternary "readinessProbe" "" $isDeployment)) | nindent 6 }}
      {{- if hasKey $flags "leader-pod" }}
      env: [{name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
      {{- end }}
      volumeMounts:
        {{- if $nominates }}
        - {name: webhook-volume, mountPath: /webhook-dir}
        {{- end }}
        # No subPath: the kubelet would not update the file.
        - name: policy-volume
          mountPath: /policy-dir
        {{- with and $projectsToken $values.extraServiceAccountVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    {{- if $nominates }}
    - {name: webhook-volume, secret: {secretName: {{ include "descheduler.webhookName" . | quote }}}}
    {{- end }}
    - name: policy-volume
      configMap:
        name: {{ include "descheduler.fullname" . | quote }}
    {{- with and $projectsToken $values.extraServiceAccountVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- define "descheduler.image" -}}
{{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{/* Prints the entries of a map that are not empty. */}}
{{- define "descheduler.omitEmpty" -}}
{{- $nonEmpty := dict }}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $nonEmpty $key $value }}{{ end }}{{ end }}
{{- with $nonEmpty }}{{ toYaml . }}{{ end }}
{{- end }}
