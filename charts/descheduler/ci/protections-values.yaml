# Protections that read more kinds, and state kept in another namespace.
cmdOptions:
  state-configmap: default/descheduler-memory
deschedulerPolicy:
  maxUnavailablePerWorkload: 100%
  profiles:
    - name: default
      landingCheck: false
      plugins:
        balance:
          enabled: [RemoveDuplicates]
      pluginConfig:
        - name: RemoveDuplicates
        - name: DefaultEvictor
          args:
            priorityThreshold: {name: system-cluster-critical}
            podProtections:
              extraEnabled: [PodsWithPVC]
              config:
                PodsWithPVC:
                  protectedStorageClasses: [{name: local}]
