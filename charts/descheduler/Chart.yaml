apiVersion: v2
name: descheduler
description: A Kubernetes descheduler that evicts a pod only when that will help
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [descheduler, eviction, scheduling]
