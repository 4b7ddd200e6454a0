apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sketchwood.name" . }}
  labels: {{- include "sketchwood.labels" . | nindent 4 }}
data:
  pipeline.toml: {{ required "Give a pipeline with --set-file pipeline=FILE." .Values.pipeline | toJson }}
