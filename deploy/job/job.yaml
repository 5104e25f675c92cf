apiVersion: batch/v1
kind: Job
metadata:
  name: descheduler-job
  namespace: kube-system
spec:
  # A retry would start with fresh eviction limits.
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: descheduler
    spec:
      serviceAccountName: descheduler-sa
      priorityClassName: system-cluster-critical
      restartPolicy: Never
      containers:
        - name: descheduler
          image: descheduler:0.1.0
          command: [/bin/descheduler]
          args:
            - --policy-config-file=/policy-dir/policy.yaml
            - --v=3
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
