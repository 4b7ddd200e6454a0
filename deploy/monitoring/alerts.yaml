# Prometheus rules. With the Prometheus Operator, this file is the `spec` of a PrometheusRule.
groups:
  - name: sketchwood
    rules:
      - alert: SketchwoodDataLost
        expr: max by (pipeline, stream) (sketchwood_data_lost) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Queries of {{ $labels.stream }} are refused, because input or state is lost."
          description: Any query's error says what to do.

      - alert: SketchwoodDown
        expr: max by (pipeline) (max_over_time(sketchwood_ready[1h])) >= 0 unless max by (pipeline) (sketchwood_ready)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker of {{ $labels.pipeline }} answers."
          description: A worker that stops says why in the last line of its log.

      - alert: SketchwoodAnswersStale
        expr: min by (pipeline, stream) (sketchwood_answer_age_seconds) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Answers about {{ $labels.stream }} are {{ $value | humanizeDuration }} old."
          description: A partition has no ingest worker, or a shard has no aggregator. See `sketchwood status`.

      - alert: SketchwoodQueryNotCurrent
        expr: max by (pipeline, query) (sketchwood_query_current) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The standing query {{ $labels.query }} publishes nothing, so alerts on it cannot fire."
          description: The log of the worker that runs it says why.

      - alert: SketchwoodPartitionsMissing
        expr: min by (pipeline, stream) (sketchwood_partitions_missing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.stream }} are not being read, so answers lack their rows."

      - alert: SketchwoodFallingBehind
        expr: |
          sum by (pipeline, role) (sketchwood_lag_records)
            > 300 * sum by (pipeline, role) (rate(sketchwood_records_read_total[5m])) + 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} role of {{ $labels.pipeline }} is over 5 minutes of work behind."
          description: Add workers, up to one for each slot. The aggregator has four.

      - alert: SketchwoodCheckpointsStalled
        expr: sketchwood_checkpoint_age_seconds > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not checkpointed its {{ $labels.role }} role for 5 minutes."
          description: Kafka may not be acknowledging writes.

      - alert: SketchwoodNotReady
        expr: |
          sketchwood_role_running == 0
            unless rate(sketchwood_restored_records_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} role of {{ $labels.instance }} is neither running nor restoring."

      - alert: SketchwoodDeadLetters
        expr: sum by (pipeline, stream) (increase(sketchwood_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.stream }} cannot be read."
          description: "`sketchwood dead-letters` shows why."

      - alert: SketchwoodDiskFilling
        expr: sketchwood_disk_free_bytes / sketchwood_disk_size_bytes < 0.15
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The state volume of {{ $labels.instance }} has {{ $value | humanizePercentage }} free."

      - alert: SketchwoodAccuracyFell
        expr: |
          max by (pipeline, model) (sketchwood_model_accuracy_ratio - sketchwood_model_recent_accuracy_ratio) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has been 10 points less accurate than usual for 30 minutes."
          description: It has not recovered from a drift. Look at its features and labels.

      - alert: SketchwoodRequestsFailing
        expr: |
          sum by (pipeline) (rate(sketchwood_http_request_duration_seconds_count{status=~"429|5..", route!~"/readyz|/healthz"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.pipeline }} are refusing or failing requests."
