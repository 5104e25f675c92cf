{{/* The policy and the flags. The pod template and the RBAC roles are both derived from these definitions. */}}

{{- define "descheduler.policy" -}}
{{- with .Values.deschedulerPolicy }}
{{- $header := dict "apiVersion" $.Values.deschedulerPolicyAPIVersion "kind" "DeschedulerPolicy" }}
{{- tpl (merge (deepCopy .) $header | toYaml) $ }}
{{- end }}
{{- end }}

{{/* A YAML map from flag name to string value, or to null for a bare flag. */}}
{{- define "descheduler.flags" -}}
{{- $flags := dict "policy-config-file" "/policy-dir/policy.yaml" }}
{{- $_ := set $flags "state-configmap" (print (include "descheduler.fullname" .) "-state") }}
{{- $isDeployment := eq .Values.kind "Deployment" }}
{{- if $isDeployment }}
  {{- $interval := required "A Deployment needs deschedulingInterval, such as 5m" .Values.deschedulingInterval }}
  {{- $_ = set $flags "descheduling-interval" (toString $interval) }}
{{- end }}

{{- range $flag, $value := .Values.cmdOptions }}
  {{- /* toString would write a large number as 1e+06. */}}
  {{- $_ = set $flags $flag (kindIs "float64" $value | ternary (toJson $value) (toString $value)) }}
  {{- if kindIs "invalid" $value }}{{ $_ = set $flags $flag nil }}{{ end }}
{{- end }}

{{- $election := .Values.leaderElection | default dict }}
{{- if and $isDeployment $election.enabled }}
  {{- $_ = set $flags "leader-elect" "true" }}
  {{- range $key := list "leaseDuration" "renewDeadline" "retryPeriod" "resourceLock" "resourceName" "resourceNamespace" }}
    {{- with get $election $key }}{{ $_ = set $flags (print "leader-elect-" (kebabcase $key)) . }}{{ end }}
  {{- end }}
  {{- /* The kubernetes-sigs chart takes this misspelling too, and prefers it. */}}
  {{- with $election.resourceNamescape }}{{ $_ = set $flags "leader-elect-resource-namespace" . }}{{ end }}
{{- end }}

{{- if (include "descheduler.policy" . | fromYaml).nominateDestinations }}
  {{- if not $isDeployment }}{{ fail "nominateDestinations needs kind=Deployment, which serves its webhook" }}{{ end }}
  {{- $_ = set $flags "tls-cert-file" "/webhook-dir/tls.crt" }}
  {{- $_ = set $flags "tls-private-key-file" "/webhook-dir/tls.key" }}
  {{- if hasKey $flags "leader-elect" }}{{ $_ = set $flags "leader-pod" "$(POD_NAME)" }}{{ end }}
{{- end }}
{{- toYaml $flags }}
{{- end }}

{{/* A YAML map with the `namespace` and `name` of the state ConfigMap. */}}
{{- define "descheduler.state" -}}
{{- $flag := index (include "descheduler.flags" . | fromYaml) "state-configmap" }}
{{- $parts := required "cmdOptions.state-configmap needs a value: [NAMESPACE/]NAME" $flag | splitList "/" }}
{{- dict "namespace" (initial $parts | join "" | default (include "descheduler.namespace" .)) "name" (last $parts) | toYaml }}
{{- end }}

{{/* Takes the root and a boolean flag's name. Prints nothing if the flag is off. */}}
{{- define "descheduler.isFlagEnabled" -}}
{{- $flags := include "descheduler.flags" (first .) | fromYaml }}
{{- if hasKey $flags (last .) }}
  {{- $value := index $flags (last .) }}
  {{- if or (kindIs "invalid" $value) (has (toString $value | lower) (list "1" "t" "true")) }}on{{ end }}
{{- end }}
{{- end }}

{{/*
A YAML map of the policy's features that need RBAC permissions. crates/policy/src/permissions.rs is the definition, and
crates/descheduler/tests/live/permissions.rs checks that the rendered roles match it.
*/}}
{{- define "descheduler.needs" -}}
{{- $policy := include "descheduler.policy" . | fromYaml }}
{{- with $policy.Error }}{{ fail (print "deschedulerPolicy is not YAML once rendered: " .) }}{{ end }}
{{- $needs := dict "availability" (ne (toString $policy.maxUnavailablePerWorkload) "100%") }}
{{- /* A policy in the user's own ConfigMap is unknown, so it may read every kind and evict. */}}
{{- range list "prediction" "priorityClasses" "storageClasses" "metricsApi" "eviction" "surge" "release" }}
  {{- $_ := set $needs . (empty $policy) }}
{{- end }}
{{- $_ := set $needs "nomination" $policy.nominateDestinations }}
{{- $queriesPrometheus := false }}

{{- range $profile := $policy.profiles }}
  {{- if not $profile.dryRun }}{{ $_ := set $needs "eviction" true }}{{ end }}

  {{- /* `default` would treat false as unset. */}}
  {{- $landingCheck := true }}
  {{- range list $policy.landingCheck $profile.landingCheck }}
    {{- if kindIs "bool" . }}{{ $landingCheck = . }}{{ end }}
  {{- end }}
  {{- if $landingCheck }}{{ $_ := set $needs "prediction" true }}{{ end }}

  {{- $surge := coalesce $profile.surge $policy.surge "WhenNeeded" }}
  {{- if or (eq $surge "Always") (and (eq $surge "WhenNeeded") (or $needs.availability $landingCheck)) }}
    {{- $_ := set $needs "surge" true }}
    {{- $_ = set $needs "prediction" true }}
    {{- if not $profile.dryRun }}{{ $_ = set $needs "release" true }}{{ end }}
  {{- end }}

  {{- $deschedule := ($profile.plugins).deschedule | default dict }}
  {{- $balance := ($profile.plugins).balance | default dict }}
  {{- $enabled := concat (list "DefaultEvictor") ($deschedule.enabled | default list) ($balance.enabled | default list) }}
  {{- $skipped := without (concat ($deschedule.disabled | default list) ($balance.disabled | default list)) "DefaultEvictor" }}

  {{- range $profile.pluginConfig }}
    {{- $name := toString .name }}
    {{- if and (has $name $enabled) (not (has $name $skipped)) }}
      {{- /* Only the first entry for a plugin applies. */}}
      {{- $skipped = append $skipped $name }}
      {{- $args := .args | default dict }}

      {{- if eq $name "DefaultEvictor" }}
        {{- if ($args.priorityThreshold).name }}{{ $_ := set $needs "priorityClasses" true }}{{ end }}
        {{- $protections := $args.podProtections | default dict }}
        {{- $protectsPvcPods := or $args.ignorePvcPods (has "PodsWithPVC" ($protections.extraEnabled | default list)) }}
        {{- if and $protectsPvcPods (($protections.config).PodsWithPVC).protectedStorageClasses }}
          {{- $_ := set $needs "storageClasses" true }}
        {{- end }}
      {{- else if has $name (list "ConsolidateNodes" "MakeRoomForPendingPods") }}
        {{- $_ := set $needs "prediction" true }}
        {{- if eq $name "ConsolidateNodes" }}{{ $_ = set $needs "nodeGroups" true }}{{ end }}
        {{- if not $profile.dryRun }}{{ $_ = set $needs "taints" true }}{{ end }}
      {{- else if eq $name "RemovePodsViolatingInterPodAntiAffinity" }}
        {{- if $args.includePreferred }}{{ $_ := set $needs "prediction" true }}{{ end }}
      {{- else if $args.metricsUtilization }}
        {{- $source := toString $args.metricsUtilization.source }}
        {{- $isMeasured := or $args.metricsUtilization.metricsServer (has $source (list "KubernetesMetrics" "Prometheus")) }}
        {{- if and $isMeasured (eq $name "LowNodeUtilization") $landingCheck (not $profile.dryRun) }}
          {{- $_ := set $needs "taints" true }}
        {{- end }}
        {{- if or $args.metricsUtilization.metricsServer (eq $source "KubernetesMetrics") }}
          {{- $_ := set $needs "metricsApi" true }}
        {{- else if eq $source "Prometheus" }}
          {{- $queriesPrometheus = true }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $policy.metricsProviders }}
  {{- if and $queriesPrometheus (eq (toString .source) "Prometheus") }}
    {{- $_ := set $needs "secret" ((.prometheus).authToken).secretReference }}
  {{- end }}
{{- end }}
{{- toYaml $needs }}
{{- end }}
