# Object names match the kubernetes-sigs manifests, so that applying these replaces them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - state.yaml
configMapGenerator:
  - name: descheduler-policy-configmap
    namespace: kube-system
    files: [policy.yaml]
    options:
      # A changed policy is reloaded, so no restart is needed.
      disableNameSuffixHash: true
