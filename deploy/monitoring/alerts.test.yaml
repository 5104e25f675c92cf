rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy leader and its standby fire no alert
    interval: 1m
    input_series:
      - {series: 'descheduler_build_info{job="d", instance="a"}', values: 1+0x180}
      - {series: 'descheduler_leader{job="d", instance="a"}', values: 1+0x180}
      - {series: 'descheduler_leader{job="d", instance="b"}', values: 0+0x180}
      - {series: 'descheduler_last_successful_cycle_timestamp_seconds{job="d", instance="a"}', values: 0+60x180}
      - {series: 'descheduler_last_successful_cycle_timestamp_seconds{job="d", instance="b"}', values: 0+0x180}
      - {series: 'descheduler_cycle_interval_seconds{job="d", instance="a"}', values: 300+0x180}
      - {series: 'descheduler_cycle_interval_seconds{job="d", instance="b"}', values: 300+0x180}
      - {series: 'descheduler_policy_valid{job="d", instance="a"}', values: 1+0x180}
      - {series: 'descheduler_moves_paused{job="d", instance="a"}', values: 0+0x180}
      - {series: 'descheduler_fenced_nodes{job="d", instance="a"}', values: 1+0x30 0+0x150}
      - {series: 'descheduler_pods_evicted_total{job="d", result="success"}', values: 0+5x180}
      - {series: 'descheduler_eviction_outcomes_total{job="d", outcome="as-predicted"}', values: 0+5x180}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 3h, exp_samples: []}

  - name: the scrape target disappears
    interval: 1m
    input_series:
      - {series: 'descheduler_build_info{job="d", instance="a"}', values: 1+0x10 stale}
    alert_rule_test:
      - {alertname: DeschedulerAbsent, eval_time: 20m, exp_alerts: []}
      - alertname: DeschedulerAbsent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No descheduler is being scraped. Check its pods and its Service.

  - name: no leader, then two leaders
    interval: 1m
    input_series:
      - {series: 'descheduler_leader{job="d", instance="a"}', values: 0+0x20 1+0x20}
      - {series: 'descheduler_leader{job="d", instance="b"}', values: 0+0x20 1+0x20}
    alert_rule_test:
      - {alertname: DeschedulerHasNoLeader, eval_time: 5m, exp_alerts: []}
      - alertname: DeschedulerHasNoLeader
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: d}
            exp_annotations:
              summary: No replica is the leader, so nothing is evicted. Check the Lease and the RBAC permissions on it.
      - {alertname: DeschedulerHasSeveralLeaders, eval_time: 25m, exp_alerts: []}
      - alertname: DeschedulerHasSeveralLeaders
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: d}
            exp_annotations:
              summary: Several replicas evict at once. Turn on leader election.

  - name: cycles stop succeeding
    interval: 1m
    input_series:
      - {series: 'descheduler_leader{job="d", instance="a"}', values: 1+0x60}
      - {series: 'descheduler_cycle_interval_seconds{job="d", instance="a"}', values: 300+0x60}
      - {series: 'descheduler_last_successful_cycle_timestamp_seconds{job="d", instance="a"}', values: 0+60x10 600+0x50}
    alert_rule_test:
      - {alertname: DeschedulerCyclesStalled, eval_time: 35m, exp_alerts: []}
      - alertname: DeschedulerCyclesStalled
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: d, instance: a}
            exp_annotations:
              summary: No cycle has succeeded for three intervals. Read the leader's log.

  - name: a new leader gets time for its first cycle
    interval: 1m
    input_series:
      - {series: 'descheduler_leader{job="d", instance="a"}', values: 0+0x59 1+0x30}
      - {series: 'descheduler_cycle_interval_seconds{job="d", instance="a"}', values: 300+0x90}
      - {series: 'descheduler_last_successful_cycle_timestamp_seconds{job="d", instance="a"}', values: 0+0x90}
    alert_rule_test:
      - {alertname: DeschedulerCyclesStalled, eval_time: 70m, exp_alerts: []}
      - alertname: DeschedulerCyclesStalled
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, job: d, instance: a}
            exp_annotations:
              summary: No cycle has succeeded for three intervals. Read the leader's log.

  - name: gauges that report a fault
    interval: 1m
    input_series:
      - {series: 'descheduler_policy_valid{job="d", instance="a"}', values: 0+0x130}
      - {series: 'descheduler_moves_paused{job="d", instance="a"}', values: 1+0x130}
      - {series: 'descheduler_circuit_breaker_open{job="d", instance="a"}', values: 1+0x130}
      - {series: 'descheduler_fenced_nodes{job="d", instance="a"}', values: 1+0x130}
    alert_rule_test:
      - alertname: DeschedulerPolicyInvalid
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: d}
            exp_annotations:
              summary: The policy file is invalid, and the last valid policy is used only until a restart. Run `descheduler validate`.
      - alertname: DeschedulerMovesPaused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: d}
            exp_annotations:
              summary: Pods are not scheduled as predicted, so moves are paused. Compare `schedulerConfig` with the scheduler's.
      - alertname: DeschedulerCircuitBreakerOpen
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, job: d}
            exp_annotations:
              summary: Most replacements fail, so no Ready pod is evicted. Check the registry, quotas and admission.
      - {alertname: DeschedulerNodesStayFenced, eval_time: 110m, exp_alerts: []}
      - alertname: DeschedulerNodesStayFenced
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: info, job: d}
            exp_annotations:
              summary: Nodes have had the descheduler-fence taint for two hours. Check whether the autoscaler removes drained nodes.

  - name: evictions fail for a while
    interval: 1m
    input_series:
      - {series: 'descheduler_pods_evicted_total{job="d", result="error"}', values: 1+1x60 61+0x60}
    alert_rule_test:
      - {alertname: DeschedulerEvictionsFailing, eval_time: 20m, exp_alerts: []}
      - alertname: DeschedulerEvictionsFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: d}
            exp_annotations:
              summary: Evictions keep failing. The leader's log has the API server's responses.
      - {alertname: DeschedulerEvictionsFailing, eval_time: 100m, exp_alerts: []}

  - name: the first unschedulable replacement counts, and so does a later one
    interval: 1m
    input_series:
      - {series: 'descheduler_eviction_outcomes_total{job="d", outcome="stranded", profile="p", strategy="RemoveDuplicates"}', values: _x10 1+0x60 2+0x20}
    alert_rule_test:
      - alertname: DeschedulerStrandedPods
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: d, profile: p, strategy: RemoveDuplicates}
            exp_annotations:
              summary: RemoveDuplicates evicted a pod whose replacement was unschedulable. Look for Pending pods.
      - {alertname: DeschedulerStrandedPods, eval_time: 60m, exp_alerts: []}
      - alertname: DeschedulerStrandedPods
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, job: d, profile: p, strategy: RemoveDuplicates}
            exp_annotations:
              summary: RemoveDuplicates evicted a pod whose replacement was unschedulable. Look for Pending pods.
