apiVersion: v2
name: sandq
description: sandq's dispatchers and workers, on your own Kafka and Redis
type: application
version: 0.1.0
appVersion: "0.1.0"
# A worker's security context has appArmorProfile, which older releases lack.
kubeVersion: ">=1.30.0-0"
annotations:
  licenses: Apache-2.0
