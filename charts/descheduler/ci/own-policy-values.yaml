# No ConfigMap is rendered, and the ClusterRole can read every kind that a policy may need.
deschedulerPolicy: null
