# Prometheus alert rules. Each covers both routes: collectd's write_prometheus (collectd_cpuaudit_*),
# and `cpuaudit scan --format prometheus` in node_exporter's textfile folder (cpuaudit_*).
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
