{{- if .Values.keda.enabled }}
{{- $pipeline := fromToml .Values.pipeline }}
{{- if not $pipeline.streams }}{{ fail (printf "Cannot read the pipeline's streams. %s" ($pipeline.Error | default "")) }}{{ end }}
{{- $modelled := list }}
{{- range $pipeline.models }}{{ $modelled = concat $modelled (list .stream (dig "labels" "stream" "" .)) }}{{ end }}
{{- $target := printf "%s-%s" (include "sketchwood.name" .) (include "sketchwood.groupOf" (list . "ingest")) }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $target }}
  labels: {{- include "sketchwood.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ $target }}}
  minReplicaCount: {{ max 1 (int .Values.keda.minReplicas) }}
  maxReplicaCount: {{ int .Values.keda.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change is a rebalance and a restore, during which lag grows.
        scaleUp: {stabilizationWindowSeconds: 120}
        scaleDown:
          stabilizationWindowSeconds: 900
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  # A trigger for each topic, because KEDA holds each to its own number of partitions and takes the highest.
  triggers:
    {{- range $stream, $settings := $pipeline.streams }}
    {{- /* No one reads a stream that nothing uses, so all of its topic would count as lag. */}}
    {{- if or $settings.rollups (has $stream $modelled) }}
    - type: kafka
      metadata:
        bootstrapServers: {{ quote $.Values.broker }}
        consumerGroup: {{ printf "%s.ingest-offsets" $pipeline.name | quote }}
        topic: {{ $settings.topic | default $stream | quote }}
        lagThreshold: {{ int64 $.Values.keda.lagPerWorker | quote }}
        offsetResetPolicy: earliest
        allowIdleConsumers: "false"
      {{- with $.Values.keda.authenticationRef }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
