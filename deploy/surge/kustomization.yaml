# Allows surges. Apply it beside one of the other directories, on Kubernetes 1.30 or later.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - admission-policy.yaml
  - rbac.yaml
sortOptions:
  # The permission is granted only after the policy that limits it.
  order: fifo
