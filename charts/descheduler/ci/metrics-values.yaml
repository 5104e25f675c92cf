# Both sources of usage. The Secret's namespace must exist, because a Role is created in it.
deschedulerPolicy:
  metricsProviders:
    - source: KubernetesMetrics
    - source: Prometheus
      prometheus:
        url: https://127.0.0.1:9090
        authToken:
          secretReference: {namespace: default, name: prometheus-token}
  profiles:
    - name: metrics-server
      plugins:
        balance:
          enabled: [LowNodeUtilization]
      pluginConfig:
        - name: LowNodeUtilization
          args:
            thresholds: {cpu: 20}
            targetThresholds: {cpu: 70}
            metricsUtilization: {source: KubernetesMetrics}
    - name: prometheus
      plugins:
        balance:
          enabled: [LowNodeUtilization]
      pluginConfig:
        - name: LowNodeUtilization
          args:
            thresholds: {MetricResource: 20}
            targetThresholds: {MetricResource: 70}
            metricsUtilization:
              source: Prometheus
              prometheus: {query: "instance:node_cpu:ratio"}
