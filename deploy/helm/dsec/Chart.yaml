apiVersion: v2
name: dsec
description: Sandboxes for agentic RL. Kubernetes runs the gateways and edges; sandboxes are not pods.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
