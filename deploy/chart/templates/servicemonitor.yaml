{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "sketchwood.name" . }}
  labels: {{- merge (include "sketchwood.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "sketchwood.selector" . | nindent 6 }}
      app.kubernetes.io/component: pods
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.http.tlsSecret }}
      scheme: https
      {{- $own := dict "serverName" (printf "%s.%s.svc" (include "sketchwood.name" $) $.Release.Namespace) }}
      {{- $_ := set $own "ca" (dict "secret" (dict "name" . "key" "ca.crt")) }}
      tlsConfig: {{ $.Values.serviceMonitor.tlsConfig | default $own | toJson }}
      {{- end }}
      {{- if not .Values.token.allowAnonymous }}
      authorization:
        credentials:
          name: {{ include "sketchwood.tokenSecret" . | quote }}
          key: {{ .Values.token.key | quote }}
      {{- end }}
{{- end }}
