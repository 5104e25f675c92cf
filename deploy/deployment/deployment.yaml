apiVersion: apps/v1
kind: Deployment
metadata:
  name: descheduler
  namespace: kube-system
  labels:
    app: descheduler
spec:
  # More replicas need --leader-elect and RBAC permissions on its Lease.
  replicas: 1
  selector:
    matchLabels:
      app: descheduler
  template:
    metadata:
      labels:
        app: descheduler
    spec:
      serviceAccountName: descheduler-sa
      priorityClassName: system-cluster-critical
      containers:
        - name: descheduler
          image: descheduler:0.1.0
          command: [/bin/descheduler]
          args:
            - --policy-config-file=/policy-dir/policy.yaml
            - --descheduling-interval=5m
            - --v=3
          ports:
            - {containerPort: 10258, protocol: TCP}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: 10258, path: /readyz}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {scheme: HTTPS, port: 10258, path: /healthz}
            initialDelaySeconds: 5
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: policy-volume, mountPath: /policy-dir}
      volumes:
        - name: policy-volume
          configMap: {name: descheduler-policy-configmap}
