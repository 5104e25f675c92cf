{{/* Prints nothing unless the permission to patch pods can be granted, which takes a ValidatingAdmissionPolicy. */}}
{{- define "descheduler.canGrantSurge" -}}
{{- $isSupported := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if kindIs "bool" .Values.rbac.surge | ternary .Values.rbac.surge $isSupported }}on{{ end }}
{{- end }}

{{/* Limits a service account to the pod patches of a surge or a nomination. It allows both whatever the policy, so that a
gate can be removed after nomination is turned off. Takes `root`, `name`, `serviceAccount`, and optionally
`annotations`. deploy/surge has a copy, which crates/descheduler/tests/live/chart.rs compares. */}}
{{- define "descheduler.surgePolicy" -}}
{{- $metadata := include "descheduler.metadata" (dict "root" .root "name" .name "clusterWide" true "annotations" .annotations) -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ quote .name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
  matchConditions:
    - name: is-descheduler
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "descheduler.namespace" .root }}:{{ .serviceAccount }}'
  variables:
    - {name: oldLabels, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldOwners, expression: "oldObject.metadata.?ownerReferences.orValue([])"}
    - {name: owners, expression: "object.metadata.?ownerReferences.orValue([])"}
    - {name: oldHash, expression: "variables.oldLabels[?'pod-template-hash'].orValue('')"}
    - {name: hash, expression: "variables.labels[?'pod-template-hash'].orValue('')"}
    - name: oldStoredHash
      expression: variables.oldAnnotations[?'descheduler.io/surge'].orValue('').find('"templateHash":"[^"]+"')
    - name: storedHash
      expression: variables.annotations[?'descheduler.io/surge'].orValue('').find('"templateHash":"[^"]+"')
    - {name: wasReleased, expression: "variables.oldStoredHash != '' && !('pod-template-hash' in variables.oldLabels)"}
    - {name: isReleased, expression: "variables.storedHash != '' && !('pod-template-hash' in variables.labels)"}
    - name: isRelease
      expression: >-
        variables.isReleased && variables.storedHash == '"templateHash":"' + variables.oldHash + '"' &&
        size(variables.owners) == size(variables.oldOwners) + 1 &&
        variables.oldOwners.all(owner, owner in variables.owners) &&
        variables.owners.exists(added, added.kind == 'Deployment' && !added.?controller.orValue(false) &&
          !(added in variables.oldOwners) &&
          variables.oldOwners.exists(owner, owner.kind == 'ReplicaSet' && owner.name == added.name + '-' + variables.oldHash))
    - name: isUpdate
      expression: >-
        variables.wasReleased && variables.isReleased && variables.storedHash == variables.oldStoredHash &&
        variables.owners == variables.oldOwners
    - name: isRestore
      expression: >-
        variables.wasReleased && !('descheduler.io/surge' in variables.annotations) &&
        variables.oldStoredHash == '"templateHash":"' + variables.hash + '"' && size(variables.owners) == 1 &&
        variables.owners[0].kind == 'ReplicaSet' && variables.owners[0].name.endsWith('-' + variables.hash)
    - {name: oldGates, expression: "oldObject.spec.?schedulingGates.orValue([])"}
    - {name: otherGates, expression: "variables.oldGates.filter(gate, !gate.name.startsWith('descheduler.io/nomination-'))"}
    - name: isGateRemoval
      expression: >-
        object.spec.?schedulingGates.orValue([]) == variables.otherGates &&
        dyn(oldObject.spec).all(key, key == 'schedulingGates' || key in dyn(object.spec)) &&
        dyn(object.spec).all(key, key == 'schedulingGates' ||
          (key in dyn(oldObject.spec) && dyn(object.spec)[key] == dyn(oldObject.spec)[key]))
    - name: isNomination
      expression: >-
        size(variables.otherGates) < size(variables.oldGates) &&
        dyn(oldObject.status).all(key, key in dyn(object.status)) &&
        dyn(object.status).all(key, key == 'nominatedNodeName' ||
          (key in dyn(oldObject.status) && dyn(object.status)[key] == dyn(oldObject.status)[key]))
    - name: isOwnPod
      expression: >-
        request.namespace == '{{ include "descheduler.namespace" .root }}' &&
        oldObject.spec.?serviceAccountName.orValue('') == '{{ .serviceAccount }}'
    - name: mutableLabels
      expression: "variables.isOwnPod ? ['pod-template-hash', 'descheduler.io/leader'] : ['pod-template-hash']"
    - name: keepsSurgeState
      expression: >-
        variables.hash == variables.oldHash && variables.annotations == variables.oldAnnotations &&
        variables.owners == variables.oldOwners
  validations:
    - message: the descheduler may change no status except the nominatedNodeName of a pod that it has gated
      expression: request.?subResource.orValue('') == '' || variables.isNomination
    - message: the descheduler may not change a pod's spec, finalizers or generateName
      expression: >-
        (object.spec == oldObject.spec || variables.isGateRemoval) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?generateName.orValue('') == oldObject.metadata.?generateName.orValue('')
    - message: the descheduler may change no label except pod-template-hash
      expression: >-
        variables.oldLabels.all(key, key in variables.mutableLabels || key in variables.labels) &&
        variables.labels.all(key, key in variables.mutableLabels ||
          (key in variables.oldLabels && variables.labels[key] == variables.oldLabels[key]))
    - message: the descheduler may change no annotation except descheduler.io/surge
      expression: >-
        variables.oldAnnotations.all(key, key == 'descheduler.io/surge' || key in variables.annotations) &&
        variables.annotations.all(key, key == 'descheduler.io/surge' ||
          (key in variables.oldAnnotations && variables.annotations[key] == variables.oldAnnotations[key]))
    - message: the descheduler may only release a pod from its Deployment's ReplicaSet, or restore it
      expression: variables.isRelease || variables.isUpdate || variables.isRestore || variables.keepsSurgeState
{{- end }}
