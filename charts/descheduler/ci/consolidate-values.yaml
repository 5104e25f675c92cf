# The strategy taints nodes, and predicts scheduling even if landingCheck is false.
deschedulerPolicy:
  landingCheck: false
  profiles:
    - name: default
      plugins:
        balance:
          enabled: [ConsolidateNodes]
      pluginConfig:
        - name: ConsolidateNodes
