image:
  # Build it from deploy/Containerfile, and push it to a registry that the nodes can reach.
  repository: cpuaudit
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The policy file's content, as for `cpuaudit scan --policy`. A change needs no restart.
policy: {}
#  platform_namespaces: [vendor-agent]

# This cluster's name, as the label `system` of every metric. Set it if one Prometheus holds several clusters.
system: ""

# Seconds between reads.
interval: 30
# The port of /metrics and /healthz, on the pod's own address.
port: 9478
# Keep the CPU request fractional, so that the monitor never takes exclusive CPUs.
resources:
  requests: {cpu: 10m, memory: 48Mi}
  limits: {memory: 256Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
priorityClassName: ""
podAnnotations: {}

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap that Grafana's sidecar finds by its labels.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# A CronJob that runs `cpuaudit usage`. The report goes to the Job's log, and to a volume if one is named.
usageReport:
  enabled: false
  schedule: "0 3 1 * *"
  # Such as http://prometheus.monitoring:9090.
  prometheusUrl: ""
  # The period and grouping. --month alone is last month.
  args: [--month]
  # A Secret with Prometheus's bearer token, and its key.
  tokenSecret:
    name: ""
    key: token
  # A ConfigMap with the CA that signed Prometheus's certificate, and its key.
  caConfigMap:
    name: ""
    key: ca.crt
  # A PersistentVolumeClaim, on which each run leaves usage-DATE.csv.
  existingClaim: ""
