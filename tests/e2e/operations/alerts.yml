# For `promtool test rules`: a cluster that is well and busy, and one where everything is wrong.
rule_files: [../../../packaging/sandq.rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="well",instance="d"}', values: 1x30}
      - {series: 'up{job="stranger",instance="s"}', values: 0x30}
      - {series: 'sandq_build_info{job="well",instance="d"}', values: 1x30}
      - {series: 'sandq_ready{job="well",instance="d"}', values: 1x30}
      - {series: 'sandq_ready{job="well",instance="w"}', values: 0x30}
      - {series: 'sandq_draining{job="well",instance="w"}', values: 1x30}
      - {series: 'sandq_cluster_dispatchers{job="well",instance="d"}', values: 1x30}
      - {series: 'sandq_cluster_workers_healthy{job="well",instance="d"}', values: 2x30}
      - {series: 'sandq_demand_slots{job="well",instance="d"}', values: 500x30}
      - {series: 'sandq_backlog_age_seconds{job="well",topic="jobs.bulk"}', values: 600x30}
      - {series: 'sandq_jobs_total{job="well",status="failed"}', values: 0+1000x30}
      - {series: 'sandq_jobs_total{job="well",status="error"}', values: 0+1x30}
      - {series: 'sandq_reclaims_total{job="well"}', values: 3x30}
      - {series: 'sandq_jobs_deleted_total{job="well"}', values: 0x30}
      - {series: 'sandq_weak_topic_settings{job="well"}', values: 0x30}
      - {series: 'sandq_cluster_sessions{job="well"}', values: 50x30}
      - {series: 'sandq_cluster_sessions_limit{job="well"}', values: 100x30}

      - {series: 'up{job="ill",instance="w"}', values: 1 0x29}
      - {series: 'sandq_build_info{job="ill",instance="w"}', values: 1 stale}
      - {series: 'sandq_ready{job="ill",instance="d"}', values: 0x30}
      - {series: 'sandq_cluster_dispatchers{job="ill",instance="d"}', values: 1x30}
      - {series: 'sandq_cluster_workers_healthy{job="ill",instance="d"}', values: 0x30}
      - {series: 'sandq_demand_slots{job="ill",instance="d"}', values: 1x30}
      - {series: 'sandq_backlog_age_seconds{job="ill",topic="jobs"}', values: 90x30}
      - {series: 'sandq_jobs_total{job="ill",status="ok"}', values: 0+90x30}
      - {series: 'sandq_jobs_total{job="ill",status="error"}', values: 0+10x30}
      - {series: 'sandq_reclaims_total{job="ill"}', values: 0x20 1x9}
      - {series: 'sandq_jobs_deleted_total{job="ill"}', values: 5x30}
      - {series: 'sandq_weak_topic_settings{job="ill"}', values: 1x30}
      - {series: 'sandq_cluster_sessions{job="ill"}', values: 95x30}
      - {series: 'sandq_cluster_sessions_limit{job="ill"}', values: 100x30}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{job="ill"}', value: 10}
