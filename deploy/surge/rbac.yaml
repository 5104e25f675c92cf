apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: descheduler-surge
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: descheduler-surge
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: descheduler-surge}
subjects:
  - {kind: ServiceAccount, name: descheduler-sa, namespace: kube-system}
