{{- if not (or .Values.token.secret .Values.token.allowAnonymous) }}
{{- $name := include "sketchwood.tokenSecret" . }}
{{- $kept := dig "data" .Values.token.key "" (lookup "v1" "Secret" .Release.Namespace $name) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "sketchwood.labels" . | nindent 4 }}
data:
  {{ .Values.token.key }}: {{ $kept | default (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
