# With ../surge, exactly the RBAC permissions that policy.yaml needs. docs/operating.md lists those for other settings.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: descheduler-sa
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: descheduler-cluster-role
rules:
  - {apiGroups: [""], resources: [pods, nodes, namespaces], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # To predict where a replacement pod is scheduled.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, resourcequotas, services], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes, csidrivers, csistoragecapacities, storageclasses], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  # To read the replica count and selector of a pod's controller.
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [list, watch]}
  # To tell whether a pod can move by surge.
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: descheduler-cluster-role-binding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: descheduler-cluster-role}
subjects:
  - {kind: ServiceAccount, name: descheduler-sa, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: descheduler-state
  namespace: kube-system
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [descheduler-state], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: descheduler-state
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: descheduler-state}
subjects:
  - {kind: ServiceAccount, name: descheduler-sa, namespace: kube-system}
