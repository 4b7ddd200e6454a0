# Queries, predictions and the page.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "sketchwood.name" . }}
  labels: {{- include "sketchwood.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "sketchwood.selector" . | nindent 4 }}
    app.kubernetes.io/component: {{ include "sketchwood.groupOf" (list . "query") }}
  ports:
    - {name: http, port: {{ int .Values.http.port }}, targetPort: http}
    {{- if .Values.mysql.enabled }}
    - {name: mysql, port: {{ int .Values.mysql.port }}, targetPort: mysql}
    {{- end }}
---
# Every pod, those that are restoring among them, for metrics.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "sketchwood.name" . }}-pods
  labels: {{- include "sketchwood.labels" . | nindent 4 }}
    app.kubernetes.io/component: pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "sketchwood.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ int .Values.http.port }}, targetPort: http}
