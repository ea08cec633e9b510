apiVersion: v2
name: cpuaudit
description: Watches every node for workloads that run on the wrong CPUs
type: application
version: 1.2.0
appVersion: "1.2.0"
kubeVersion: ">=1.21.0-0"
