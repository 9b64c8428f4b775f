# Prometheus alert rules for sandq. Name this file in rule_files, and scrape every daemon's --http.
#
# They take one value of the `job` label to be one cluster. Every dispatcher has the whole cluster's gauges,
# so those are combined with max, and counters with sum.
groups:
  - name: sandq
    rules:
      - alert: SandqDaemonDown
        expr: up == 0 and on (job, instance) present_over_time(sandq_build_info[1d])
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: SandqDaemonNotReady
        expr: sandq_ready == 0 unless on (job, instance) sandq_draining == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot do its work. Its /readyz says why."

      - alert: SandqNoDispatcher
        expr: >-
          count by (job) (present_over_time(sandq_build_info[1d]))
          unless on (job) (sandq_cluster_dispatchers and on (job, instance) sandq_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No dispatcher reaches both Kafka and Redis, so no job is admitted.

      - alert: SandqNoWorker
        expr: max by (job) (sandq_cluster_workers_healthy) == 0 and max by (job) (sandq_demand_slots) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Jobs are waiting, and no worker is healthy.

      - alert: SandqJobsWaitLong
        expr: >-
          max by (job, topic) (sandq_backlog_age_seconds{topic!="jobs.bulk"}) > 60
          or max by (job, topic) (sandq_backlog_age_seconds{topic="jobs.bulk"}) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A job on {{ $labels.topic }} has waited for {{ $value | humanizeDuration }}."
          description: Add workers if the slots are full. If not, it waits for its session, a quota or what it needs.

      - alert: SandqErrors
        expr: >-
          sum by (job) (rate(sandq_jobs_total{status="error"}[10m]))
          / sum by (job) (rate(sandq_jobs_total[10m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of jobs end in an error that is not their own."
          description: sandq_problems_total has the codes.

      - alert: SandqMembersLost
        expr: sum by (job) (increase(sandq_reclaims_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A daemon fell silent, and its work was taken back. The dispatchers' logs name it.

      - alert: SandqJobsDeleted
        # A dispatcher may count them as it starts, before its first scrape, which increase() does not see.
        expr: >-
          sum by (job) (
            increase(sandq_jobs_deleted_total[1h]) > 0
            or (sandq_jobs_deleted_total > 0 unless sandq_jobs_deleted_total offset 1h)
          )
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted jobs before they were read. The dispatchers' logs have their offsets.
          description: Raise the job topics' retention, or add workers.

      - alert: SandqTopicsWeak
        expr: max by (job) (sandq_weak_topic_settings) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A topic's settings let Kafka lose jobs or results. `sandq status` names it.

      - alert: SandqSessionsNearlyFull
        expr: max by (job) (sandq_cluster_sessions) / max by (job) (sandq_cluster_sessions_limit) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the room for sessions is taken."
