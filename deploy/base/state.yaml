# The descheduler writes `data`. Since none is given here, applying this again keeps it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: descheduler-state
  namespace: kube-system
