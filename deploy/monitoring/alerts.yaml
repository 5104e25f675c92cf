# For a Deployment: the pods of a CronJob are gone before they can be scraped.
groups:
  - name: descheduler
    rules:
      - alert: DeschedulerAbsent
        expr: absent(descheduler_build_info)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No descheduler is being scraped. Check its pods and its Service.

      - alert: DeschedulerHasNoLeader
        expr: max by (job) (descheduler_leader) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica is the leader, so nothing is evicted. Check the Lease and the RBAC permissions on it.

      - alert: DeschedulerHasSeveralLeaders
        expr: sum by (job) (descheduler_leader) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Several replicas evict at once. Turn on leader election.

      # The timestamp is 0 until a cycle succeeds, so `for` is also the timeout for the first cycle.
      - alert: DeschedulerCyclesStalled
        expr: |
          time() - descheduler_last_successful_cycle_timestamp_seconds > 3 * descheduler_cycle_interval_seconds
          and descheduler_leader == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No cycle has succeeded for three intervals. Read the leader's log.

      - alert: DeschedulerPolicyInvalid
        expr: min by (job) (descheduler_policy_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy file is invalid, and the last valid policy is used only until a restart. Run `descheduler validate`.

      - alert: DeschedulerMovesPaused
        expr: max by (job) (descheduler_moves_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pods are not scheduled as predicted, so moves are paused. Compare `schedulerConfig` with the scheduler's.

      - alert: DeschedulerCircuitBreakerOpen
        expr: max by (job) (descheduler_circuit_breaker_open) == 1
        labels: {severity: warning}
        annotations:
          summary: Most replacements fail, so no Ready pod is evicted. Check the registry, quotas and admission.

      # increase() ignores the first sample of a new series, so the next two alerts add it with `unless ... offset`.
      - alert: DeschedulerEvictionsFailing
        expr: |
          sum by (job) (
            (descheduler_pods_evicted_total{result="error"} unless descheduler_pods_evicted_total offset 30m)
            or increase(descheduler_pods_evicted_total{result="error"}[30m])
          ) > 5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Evictions keep failing. The leader's log has the API server's responses.

      - alert: DeschedulerStrandedPods
        expr: |
          sum by (job, profile, strategy) (
            (descheduler_eviction_outcomes_total{outcome="stranded"} unless descheduler_eviction_outcomes_total offset 30m)
            or increase(descheduler_eviction_outcomes_total{outcome="stranded"}[30m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.strategy }} evicted a pod whose replacement was unschedulable. Look for Pending pods."

      - alert: DeschedulerNodesStayFenced
        expr: max by (job) (descheduler_fenced_nodes) > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: Nodes have had the descheduler-fence taint for two hours. Check whether the autoscaler removes drained nodes.
