{{- if (include "descheduler.needs" . | fromYaml).nomination }}
{{- if and .Values.rbac.create (not (include "descheduler.canGrantSurge" .)) }}
{{- fail "nominateDestinations needs the permission to patch pods: set rbac.surge=true, on Kubernetes 1.30 or later" }}
{{- end }}
{{- $name := include "descheduler.webhookName" . }}
{{- $namespace := include "descheduler.namespace" . }}
{{- $flags := include "descheduler.flags" . | fromYaml }}
{{- /* An upgrade keeps the certificate, so that the webhook is never unreachable. */}}
{{- $data := (lookup "v1" "Secret" $namespace $name).data }}
{{- if not $data }}
  {{- $host := print $name "." $namespace ".svc" }}
  {{- $certificate := genSelfSignedCert $host nil (list $host) 3650 }}
  {{- $data = dict "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
{{ include "descheduler.metadata" (dict "root" . "name" $name) }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
---
apiVersion: v1
kind: Service
{{ include "descheduler.metadata" (dict "root" . "name" $name) }}
spec:
  selector: {{- include "descheduler.selectorLabels" . | nindent 4 }}
    {{- if hasKey $flags "leader-pod" }}
    descheduler.io/leader: "true"
    {{- end }}
  ports:
    - {name: https, port: 443, targetPort: {{ index $flags "secure-port" | default 10258 }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "descheduler.metadata" (dict "root" . "name" $name "clusterWide" true) }}
webhooks:
  - name: nomination.descheduler.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 1
    clientConfig:
      service: {namespace: {{ quote $namespace }}, name: {{ quote $name }}, path: /nominate}
      caBundle: {{ index $data "tls.crt" }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    matchConditions:
      - name: may-be-a-replacement
        expression: >-
          !has(object.spec.nodeName) && object.metadata.?ownerReferences.orValue([]).exists(owner,
            owner.kind in ['ReplicaSet', 'StatefulSet', 'ReplicationController'])
{{- end }}
