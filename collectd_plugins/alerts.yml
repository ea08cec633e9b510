# Prometheus alert rules. Each covers every route: collectd's write_prometheus (collectd_cpuaudit_*), and
# the plugin's --listen, `cpuaudit serve`, or `cpuaudit scan` in node_exporter's textfile folder (cpuaudit_*).
# An alert is for one host of one system, which its labels `host` and `system` name.
groups:
  - name: cpuaudit
    rules:
      - alert: WorkloadOnPlatformCpus
        expr: >
          sum by (instance, exported_instance, host, system) (
            collectd_cpuaudit_count{cpuaudit="findings-error", type="workload-on-platform"}
            or cpuaudit_findings{severity="error", rule="workload-on-platform"}
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Application containers are on platform CPUs. `cpuaudit scan` on the host names them.

      - alert: KubeletWillNotRestart
        expr: >
          sum by (instance, exported_instance, host, system) (
            collectd_cpuaudit_count{cpuaudit="findings-error", type="kubelet-will-not-restart"}
            or cpuaudit_findings{severity="error", rule="kubelet-will-not-restart"}
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Kubelet would refuse its CPU manager state. See `cpuaudit explain kubelet-will-not-restart`.

      - alert: CpusetDrift
        expr: >
          sum by (instance, exported_instance, host, system) (
            collectd_cpuaudit_count{cpuaudit="findings-error", type="cpuset-drift"}
            or cpuaudit_findings{severity="error", rule="cpuset-drift"}
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A container's cgroup differs from kubelet's state. See `cpuaudit explain cpuset-drift`.

      - alert: ExclusiveCpusOverlap
        expr: >
          sum by (instance, exported_instance, host, system) (
            collectd_cpuaudit_count{cpuaudit="findings-error", type="exclusive-overlap"}
            or cpuaudit_findings{severity="error", rule="exclusive-overlap"}
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Another pod can run on a container's exclusive CPUs. See `cpuaudit explain exclusive-overlap`.

      - alert: ContainerNotPinned
        expr: >
          sum by (instance, exported_instance, host, system) (
            collectd_cpuaudit_count{cpuaudit="findings-error", type="not-pinned"}
            or cpuaudit_findings{severity="error", rule="not-pinned"}
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A container that should have CPUs of its own has none. See `cpuaudit explain not-pinned`.

      - alert: PlatformConfigMismatch
        expr: >
          sum by (instance, exported_instance, host, system) (
            collectd_cpuaudit_count{cpuaudit="findings-error", type="platform-config-mismatch"}
            or cpuaudit_findings{severity="error", rule="platform-config-mismatch"}
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The host's CPU settings contradict each other. See `cpuaudit explain platform-config-mismatch`.

      # A rule whose default is lower can be an error too: by the policy file, or by what is wrong.
      - alert: CpuauditOtherError
        expr: >
          sum by (instance, exported_instance, host, system, rule) (
            label_replace(collectd_cpuaudit_count{cpuaudit="findings-error", type!~"workload-on-platform|kubelet-will-not-restart|cpuset-drift|exclusive-overlap|not-pinned|platform-config-mismatch"},
              "rule", "$1", "type", "(.*)")
            or cpuaudit_findings{severity="error", rule!~"workload-on-platform|kubelet-will-not-restart|cpuset-drift|exclusive-overlap|not-pinned|platform-config-mismatch"}
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: cpuaudit reports an error. `cpuaudit scan` on the host says more.

      - alert: CpuauditBlind
        expr: >
          min by (instance, exported_instance, host, system) (
            collectd_cpuaudit_gauge{cpuaudit=~"health|audited"}
            or label_replace(cpuaudit_health, "cpuaudit", "health", "", "")
            or label_replace(cpuaudit_audited, "cpuaudit", "audited", "", "")
          ) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: cpuaudit cannot account for this host's containers, so its silence proves nothing.

      # A host that is removed for good keeps this firing for a day.
      - alert: CpuauditSilent
        expr: >
          group by (instance, exported_instance, host, system) (
            (
              last_over_time(collectd_cpuaudit_gauge{cpuaudit="health"}[1d])
              unless collectd_cpuaudit_gauge{cpuaudit="health"}
            )
            or (last_over_time(cpuaudit_health[1d]) unless cpuaudit_health)
            or time() - cpuaudit_scan_timestamp_seconds > 3600
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: cpuaudit has stopped reporting on this host.
