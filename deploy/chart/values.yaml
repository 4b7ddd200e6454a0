image:
  repository: sketchwood  # built from deploy/Dockerfile, and pushed to your registry
  tag: ""  # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []  # names

broker: kafka:9092

# The pipeline file. Give yours with --set-file pipeline=shop.toml. A change rolls the pods.
pipeline: |
  name = "example"

  [streams.events]
  topic = "example.events"
  fields = { user = "text" }

  [[streams.events.rollups]]
  every = "1m"
  keep = "1d"
  distinct = ["user"]

# Clients of the HTTP API send a token. With no `secret`, the chart makes one and keeps it across upgrades.
token:
  secret: ""
  key: token
  allowAnonymous: false  # true: no token, so anyone who can reach a pod can read the data

# Variables for every worker, by name: as text, from a Secret's key, or as the path of a Secret's key.
env: {}  # SKETCHWOOD_SASL_MECHANISM: SCRAM-SHA-512
secretEnv: {}  # SKETCHWOOD_SASL_PASSWORD: {name: kafka-user, key: password}
secretFiles: {}  # SKETCHWOOD_TLS_CA: {name: kafka-ca, key: ca.crt}

serviceAccountName: ""  # one that is bound to an AWS role, for IAM

workers:
  replicas: 2
  args: []  # more flags, such as [--standbys, "1"]
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 2Gi}
  storage: 40Gi  # a day of the reference job in docs/sizing.md, with all three roles
  storageClass: ""
  terminationGracePeriodSeconds: 120  # for the last checkpoint
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# False: every pod has all three roles. True: a StatefulSet for each, set by `workers` and then by `roles`.
split: false
roles:
  ingest: {}
  aggregate: {replicas: 1}
  query: {}

http:
  host: 0.0.0.0  # "[::]" on an IPv6 cluster
  port: 6066
  tlsSecret: ""  # for HTTPS: a Secret with tls.crt and tls.key. A renewal needs no restart

# For BI tools. The token is the password, and http.tlsSecret applies here too.
mysql:
  enabled: false
  port: 3306

service:
  type: ClusterIP
  annotations: {}

logFormat: json  # or text

# Scales the pods that ingest by their lag. It never goes above the largest input's number of partitions.
keda:
  enabled: false
  minReplicas: 1
  maxReplicas: 16
  lagPerWorker: 2000000  # offsets are committed at checkpoints, so a worker that keeps up still lags a little
  authenticationRef: ""  # a TriggerAuthentication, if Kafka needs TLS or SASL

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}  # those by which your Prometheus selects monitors
  tlsConfig: {}  # with HTTPS. Default: trust the Secret's ca.crt, and expect the name SERVICE.NAMESPACE.svc
