{{- $name := include "sketchwood.name" . }}
{{- $scheme := include "sketchwood.scheme" . | upper }}
{{- range $group, $own := include "sketchwood.groups" . | fromYaml }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-{{ $group }}
  labels: {{- include "sketchwood.labels" $ | nindent 4 }}
spec:
  serviceName: {{ $name }}-pods
  podManagementPolicy: Parallel
  {{- if not (and $.Values.keda.enabled (eq $group (include "sketchwood.groupOf" (list $ "ingest")))) }}
  replicas: {{ int $own.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "sketchwood.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $group }}
  template:
    metadata:
      labels: {{- include "sketchwood.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $group }}
      annotations: {{- merge (dict "checksum/pipeline" (sha256sum $.Values.pipeline)) ($own.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      {{- with $.Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would add variables named SKETCHWOOD_*
      terminationGracePeriodSeconds: {{ int $own.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $own $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "sketchwood.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $group }}
      initContainers:
        # Numba does not read a cache that it cannot write to, and the root file system is read-only.
        - name: kernels
          {{- include "sketchwood.container" $ | nindent 10 }}
          command: [cp, -R, /var/cache/sketchwood/., /kernels]
          resources: {{- toYaml $own.resources | nindent 12 }}
          volumeMounts:
            - {name: kernels, mountPath: /kernels}
      containers:
        - name: worker
          {{- include "sketchwood.container" $ | nindent 10 }}
          workingDir: /srv/sketchwood
          command: [sketchwood, worker, pipeline/pipeline.toml, --state, state]
          {{- with concat (ternary (list "--role" $group) list $.Values.split) ($own.args | default list) }}
          args: {{ toStrings . | toJson }}
          {{- end }}
          {{- $mysql := and $.Values.mysql.enabled (eq $group (include "sketchwood.groupOf" (list $ "query"))) }}
          env: {{- include "sketchwood.env" $ | nindent 12 }}
            {{- if $mysql }}
            - {name: SKETCHWOOD_MYSQL, value: {{ printf "%s:%d" $.Values.http.host (int $.Values.mysql.port) | quote }}}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ int $.Values.http.port }}}
            {{- if $mysql }}
            - {name: mysql, containerPort: {{ int $.Values.mysql.port }}}
            {{- end }}
          # A worker is alive for as long as its restore makes progress, so no limit here bounds a restore.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: "/readyz?rebalancing=ok", port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml $own.resources | nindent 12 }}
          volumeMounts:
            - {name: pipeline, mountPath: /srv/sketchwood/pipeline, readOnly: true}
            - {name: state, mountPath: /srv/sketchwood/state}
            - {name: kernels, mountPath: /var/cache/sketchwood}
            - {name: tmp, mountPath: /tmp}
            {{- if $.Values.secretFiles }}
            - {name: secrets, mountPath: /srv/sketchwood/secrets, readOnly: true}
            {{- end }}
            {{- if $.Values.http.tlsSecret }}
            - {name: https, mountPath: /srv/sketchwood/https, readOnly: true}
            {{- end }}
      volumes:
        - {name: pipeline, configMap: {name: {{ $name }}}}
        - {name: kernels, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- with $.Values.http.tlsSecret }}
        - name: https
          projected:
            defaultMode: 0440
            sources:
              - secret:
                  name: {{ quote . }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
        {{- end }}
        {{- with $.Values.secretFiles }}
        - name: secrets
          projected:
            defaultMode: 0440
            sources:
              {{- range $variable, $secret := . }}
              - secret:
                  name: {{ quote $secret.name }}
                  items: [{key: {{ quote $secret.key }}, path: {{ $variable }}}]
              {{- end }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $own.storage }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $group }}
  labels: {{- include "sketchwood.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "sketchwood.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $group }}
{{- end }}
