{{/* Short enough for a role's name and a revision hash to follow it within 63 characters. */}}
{{- define "sketchwood.name" -}}
{{- $name := ternary .Release.Name (printf "%s-sketchwood" .Release.Name) (contains "sketchwood" .Release.Name) -}}
{{- $name | trunc 42 | trimSuffix "-" -}}
{{- end }}

{{- define "sketchwood.selector" -}}
app.kubernetes.io/name: sketchwood
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sketchwood.labels" -}}
{{ include "sketchwood.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The name of the StatefulSet that has a role. Takes (list $ ROLE). */}}
{{- define "sketchwood.groupOf" -}}
{{- ternary (index . 1) "worker" (index . 0).Values.split -}}
{{- end }}

{{/* Each StatefulSet's settings by its name, as YAML. */}}
{{- define "sketchwood.groups" -}}
{{- if .Values.split }}
{{- range $role := list "ingest" "aggregate" "query" }}
{{ $role }}: {{ mergeOverwrite (deepCopy $.Values.workers) (get $.Values.roles $role | default dict) | toJson }}
{{- end }}
{{- else }}
worker: {{ toJson .Values.workers }}
{{- end }}
{{- end }}

{{- define "sketchwood.tokenSecret" -}}
{{- .Values.token.secret | default (printf "%s-token" (include "sketchwood.name" .)) -}}
{{- end }}

{{- define "sketchwood.scheme" -}}
{{- ternary "http" "https" (empty .Values.http.tlsSecret) -}}
{{- end }}

{{- define "sketchwood.container" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{- define "sketchwood.env" -}}
- name: SKETCHWOOD_BROKER
  value: {{ required "Set broker to Kafka's HOST:PORT." .Values.broker | quote }}
- name: SKETCHWOOD_LISTEN
  value: {{ printf "%s:%d" .Values.http.host (int .Values.http.port) | quote }}
- name: SKETCHWOOD_LOG_FORMAT
  value: {{ .Values.logFormat | quote }}
{{- if .Values.http.tlsSecret }}
- {name: SKETCHWOOD_HTTPS_CERT, value: https/tls.crt}
- {name: SKETCHWOOD_HTTPS_KEY, value: https/tls.key}
{{- end }}
{{- if .Values.token.allowAnonymous }}
- name: SKETCHWOOD_ALLOW_ANONYMOUS
  value: "true"
{{- else }}
- name: SKETCHWOOD_TOKEN
  valueFrom:
    secretKeyRef:
      name: {{ include "sketchwood.tokenSecret" . | quote }}
      key: {{ .Values.token.key | quote }}
{{- end }}
{{- range $name, $value := .Values.env }}
- name: {{ $name }}
  value: {{ toString $value | quote }}
{{- end }}
{{- range $name, $secret := .Values.secretEnv }}
- name: {{ $name }}
  valueFrom:
    secretKeyRef: {{ toJson $secret }}
{{- end }}
{{- range $name, $_ := .Values.secretFiles }}
- name: {{ $name }}
  value: secrets/{{ $name }}
{{- end }}
{{- end }}
