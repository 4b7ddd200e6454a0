rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - name: healthy, after a long restore and a short drift
    interval: 1m
    input_series:
      - {series: 'sketchwood_ready{pipeline="p", instance="a"}', values: 1x40}
      - {series: 'sketchwood_data_lost{pipeline="p", instance="a", stream="s"}', values: 0x40}
      - {series: 'sketchwood_query_current{pipeline="p", instance="a", query="q"}', values: 1x40}
      - {series: 'sketchwood_answer_age_seconds{pipeline="p", instance="a", stream="s"}', values: 3x40}
      - {series: 'sketchwood_partitions_missing{pipeline="p", instance="a", stream="s"}', values: 4x3 0x36}
      - {series: 'sketchwood_lag_records{pipeline="p", instance="a", role="ingest"}', values: 50000x40}
      - {series: 'sketchwood_records_read_total{pipeline="p", instance="a", role="ingest"}', values: 0+600000x40}
      - {series: 'sketchwood_checkpoint_age_seconds{pipeline="p", instance="a", role="ingest"}', values: 2x40}
      - {series: 'sketchwood_role_running{pipeline="p", instance="a", role="ingest"}', values: 0x40}
      - {series: 'sketchwood_restored_records_total{pipeline="p", instance="a", role="ingest"}', values: 0+1000x40}
      - {series: 'sketchwood_dead_letters_total{pipeline="p", instance="a", stream="s"}', values: 7x40}
      - {series: 'sketchwood_disk_free_bytes{pipeline="p", instance="a"}', values: 50x40}
      - {series: 'sketchwood_disk_size_bytes{pipeline="p", instance="a"}', values: 100x40}
      - {series: 'sketchwood_model_accuracy_ratio{pipeline="p", instance="a", model="m"}', values: 0.9x40}
      - {series: 'sketchwood_model_recent_accuracy_ratio{pipeline="p", instance="a", model="m"}', values: 0.6x10 0.9x29}
      - {series: 'sketchwood_http_request_duration_seconds_count{pipeline="p", instance="a", route="/readyz", status="503"}', values: 0+12x40}
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertstate="firing"}[40m])
        eval_time: 40m
        exp_samples: []

  - name: every fault at once
    interval: 1m
    input_series:
      - {series: 'sketchwood_ready{pipeline="p", instance="a"}', values: 1x20 stale}
      - {series: 'sketchwood_data_lost{pipeline="p", instance="a", stream="s"}', values: 1x40}
      - {series: 'sketchwood_query_current{pipeline="p", instance="a", query="q"}', values: 0x40}
      - {series: 'sketchwood_answer_age_seconds{pipeline="p", instance="a", stream="s"}', values: 0+60x40}
      - {series: 'sketchwood_partitions_missing{pipeline="p", instance="a", stream="s"}', values: 1x40}
      - {series: 'sketchwood_lag_records{pipeline="p", instance="a", role="ingest"}', values: 0+600000x40}
      - {series: 'sketchwood_records_read_total{pipeline="p", instance="a", role="ingest"}', values: 0+600000x40}
      - {series: 'sketchwood_checkpoint_age_seconds{pipeline="p", instance="a", role="ingest"}', values: 0+60x40}
      - {series: 'sketchwood_role_running{pipeline="p", instance="a", role="ingest"}', values: 0x40}
      - {series: 'sketchwood_restored_records_total{pipeline="p", instance="a", role="ingest"}', values: 0x40}
      - {series: 'sketchwood_dead_letters_total{pipeline="p", instance="a", stream="s"}', values: 0+1x40}
      - {series: 'sketchwood_disk_free_bytes{pipeline="p", instance="a"}', values: 10x40}
      - {series: 'sketchwood_disk_size_bytes{pipeline="p", instance="a"}', values: 100x40}
      - {series: 'sketchwood_model_accuracy_ratio{pipeline="p", instance="a", model="m"}', values: 0.9x40}
      - {series: 'sketchwood_model_recent_accuracy_ratio{pipeline="p", instance="a", model="m"}', values: 0.6x40}
      - {series: 'sketchwood_http_request_duration_seconds_count{pipeline="p", instance="a", route="/query", status="429"}', values: 0+60x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="SketchwoodAccuracyFell"}', value: 1}
          - {labels: '{alertname="SketchwoodAnswersStale"}', value: 1}
          - {labels: '{alertname="SketchwoodCheckpointsStalled"}', value: 1}
          - {labels: '{alertname="SketchwoodDataLost"}', value: 1}
          - {labels: '{alertname="SketchwoodDeadLetters"}', value: 1}
          - {labels: '{alertname="SketchwoodDiskFilling"}', value: 1}
          - {labels: '{alertname="SketchwoodDown"}', value: 1}
          - {labels: '{alertname="SketchwoodFallingBehind"}', value: 1}
          - {labels: '{alertname="SketchwoodNotReady"}', value: 1}
          - {labels: '{alertname="SketchwoodPartitionsMissing"}', value: 1}
          - {labels: '{alertname="SketchwoodQueryNotCurrent"}', value: 1}
          - {labels: '{alertname="SketchwoodRequestsFailing"}', value: 1}
