# Highly available and scraped. The cluster needs the ServiceMonitor CRD.
kind: Deployment
replicas: 2
leaderElection: {enabled: true}
service: {enabled: true}
serviceMonitor: {enabled: true, interval: 30s}
podDisruptionBudget: {enabled: true}
