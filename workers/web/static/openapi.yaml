openapi: 3.1.0
info:
  title: Sketchwood worker
  version: 0.1.0
  description: >-
    Queries, models and predictions need a worker that has the query role. A worker with no SKETCHWOOD_TOKEN
    asks for none. A request may have 4 MiB, and take 30 s to send.
servers:
  - url: http://127.0.0.1:6066
security:
  - token: []
  - {}

paths:
  /query:
    post:
      operationId: query
      summary: Answer SQL, with error bounds
      parameters:
        - name: format
          in: query
          description: By default JSON, or CSV if the Accept header begins with text/csv.
          schema: {enum: [json, csv]}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [sql]
              additionalProperties: false
              properties:
                sql: {type: string}
                parameters:
                  description: An array of values for `?` and `$1`, or an object of them for `$name`.
                  type: [array, object, "null"]
                  items: {$ref: "#/components/schemas/Parameter"}
                  additionalProperties: {$ref: "#/components/schemas/Parameter"}
            example: {sql: SELECT count(DISTINCT user) FROM visits}
      responses:
        "200":
          description: The answer
          headers:
            Sketchwood-Covers:
              description: With CSV. A JSON object of `from`, `to` and `age_s`.
              schema: {type: string}
            Sketchwood-Warnings:
              description: With CSV. A JSON array of the first warnings.
              schema: {type: string}
          content:
            text/csv: {}
            application/json:
              schema: {$ref: "#/components/schemas/Answer"}
        default: {$ref: "#/components/responses/Error"}

  /models/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: describeModel
      summary: Describe a global model, as `sketchwood model --json` does
      responses:
        "200":
          description: The description. Each kind of model adds keys of its own.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Model"}
        default: {$ref: "#/components/responses/Error"}

  /models/{name}/predict:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: predict
      summary: Score one row or many with the newest global model
      description: Nothing is learned. Before there is a model, the status is 503.
      parameters:
        - name: reason
          in: query
          description: Add each prediction's reason. For the kinds that give one, and at most 1,000 rows.
          schema: {type: boolean, default: false}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: "#/components/schemas/Row"
                - {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Row"}}
            example: {site: Apps, spent: 12.5, items: 3}
      responses:
        "200":
          description: For one row, its prediction. For an array, `predictions` in the rows' order.
          content:
            application/json:
              schema:
                type: object
                required: [version, warnings]
                allOf: [{$ref: "#/components/schemas/Prediction"}]
                properties:
                  version: {$ref: "#/components/schemas/Version"}
                  warnings: {$ref: "#/components/schemas/Texts"}
                  predictions: {type: array, items: {$ref: "#/components/schemas/Prediction"}}
        default: {$ref: "#/components/responses/Error"}

  /models/{name}/definition:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: defineModel
      summary: The model's settings and its stream's, for a Python client that has no pipeline file
      responses:
        "200":
          description: The settings
          content:
            application/json:
              schema: {type: object, required: [stream, model, pipeline]}
        default: {$ref: "#/components/responses/Error"}

  /models/{name}/bytes:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: downloadModel
      summary: The global model, as the Python client loads it
      parameters:
        - name: served
          in: query
          description: Give the model file that is served in its place, if there is one.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: msgpack, or nothing before there is a model
          headers:
            Sketchwood-Model-Version:
              schema: {$ref: "#/components/schemas/Version"}
            Sketchwood-Definition:
              description: A hash of the model's settings
              schema: {type: string}
          content:
            application/octet-stream: {}
        default: {$ref: "#/components/responses/Error"}

  /pipeline:
    get:
      operationId: describePipeline
      summary: The streams and models, and queries that the rollups can answer
      responses:
        "200":
          description: The outline
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Pipeline"}
        default: {$ref: "#/components/responses/Error"}

  /status:
    get:
      operationId: status
      summary: What this worker is doing, and how far the pipeline has got
      responses:
        "200":
          description: The status
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Status"}
        default: {$ref: "#/components/responses/Error"}

  /dead-letters:
    get:
      operationId: deadLetters
      summary: Why about the newest 200 dead letters could not be read. The worker needs Read on their topic
      responses:
        "200":
          description: The commonest reason first
          content:
            application/json:
              schema:
                type: object
                properties:
                  reasons:
                    type: array
                    items:
                      type: object
                      properties:
                        stream: {type: string}
                        reason: {type: string}
                        letters: {type: integer}
                        partition: {type: integer, description: Of the last such record}
                        offset: {type: integer}
        default: {$ref: "#/components/responses/Error"}

  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      responses:
        "200":
          description: Prometheus's text format
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /healthz:
    get:
      operationId: alive
      summary: Liveness. It fails when a role has made no progress for three minutes
      security: []
      responses:
        "200": &alive
          description: Whether the worker is alive
          content:
            application/json:
              schema: {type: object, required: [alive], properties: {alive: {type: boolean}}}
        "503": *alive

  /readyz:
    get:
      operationId: ready
      summary: Readiness. It holds while every role has restored its state and is running
      security: []
      parameters:
        - name: rebalancing
          in: query
          description: With `ok`, a worker that has once been ready stays so for as long as it can answer queries.
          schema: {type: string, enum: [ok]}
      responses:
        "200": &ready
          description: Whether the worker is ready
          content:
            application/json:
              schema: {type: object, required: [ready], properties: {ready: {type: boolean}}}
        "503": *ready

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    name: {name: name, in: path, required: true, description: A model of the pipeline, schema: {type: string}}

  responses:
    Error:
      description: |
        400: the request is wrong. 401: no token, or another. 403: from another site's page. 404: no such model.
        408, 413: too slow or too large. 429: too many at once. 503: still starting, no model yet, or data lost.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: {type: string, description: What went wrong and what to do}

  schemas:
    Texts: {type: array, items: {type: string}}
    Integers: {type: array, items: {type: integer}}
    Version: {type: integer, description: The rows behind the global model. It is 0 before there is one.}
    Offsets:
      description: By stream and partition. Every record below is counted, and later ones may be.
      type: object
      additionalProperties: {type: object, additionalProperties: {type: integer}}

    Parameter:
      anyOf:
        - type: [string, number, boolean, array, "null"]
        - type: object
          additionalProperties: false
          properties:
            time: {type: string, description: "RFC 3339. With no zone it is UTC."}
            date: {type: string, format: date}

    Answer:
      type: object
      required: [columns, types, rows, bounds, covers, warnings]
      properties:
        columns: {$ref: "#/components/schemas/Texts"}
        types:
          type: array
          items: {enum: [text, number, integer, boolean, time, date, list, map, sketch, "null"]}
        rows: {type: array, items: {type: array}}
        bounds:
          description: >-
            The shape of `rows`. Null where a value is exact, or else [low, high], which holds 95% of the time
            or more. A list or map of values has a list or map of bounds.
          type: array
          items: {type: array, items: {type: [array, object, "null"]}}
        covers:
          type: object
          required: [from, to, offsets, missing, age_s]
          properties:
            from: {type: [string, "null"], format: date-time}
            to: {type: [string, "null"], format: date-time}
            offsets: {$ref: "#/components/schemas/Offsets"}
            missing: {$ref: "#/components/schemas/Texts", description: "Not heard from, as stream:partition"}
            age_s: {type: [number, "null"]}
            behind: {type: boolean, description: Whether records are known to be waiting.}
        estimated:
          description: For each column, whether it can hold estimates. Those have NAME_low and NAME_high in CSV.
          type: array
          items: {type: boolean}
        aggregated:
          description: For each column, whether it comes from an aggregate.
          type: array
          items: {type: boolean}
        warnings: {$ref: "#/components/schemas/Texts"}

    Model:
      type: object
      required: [name, kind, version, seen, covers, warnings]
      properties:
        name: {type: string}
        kind: {type: string}
        version: {$ref: "#/components/schemas/Version"}
        seen: {type: integer, description: Rows learned}
        accuracy: {type: [number, "null"], description: "Test-then-train, from 0 to 1"}
        recent_accuracy: {type: [number, "null"]}
        covers:
          type: object
          properties:
            offsets: {$ref: "#/components/schemas/Offsets"}
            missing: {type: array}
            age_s: {type: [number, "null"]}
        warnings: {$ref: "#/components/schemas/Texts"}

    Row:
      type: object
      description: Read as a JSON record of the model's stream is. An absent feature is missing.

    Pipeline:
      type: object
      required: [name, streams, models, examples]
      properties:
        name: {type: string}
        streams:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              fields: {type: object, additionalProperties: {enum: [text, number, integer, boolean]}}
        models:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              kind: {type: string}
              stream: {type: string}
              features: {$ref: "#/components/schemas/Texts"}
              label: {type: [string, "null"]}
        queries:
          description: The standing queries
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              sql: {type: string}
              every: {type: string}
              output: {type: [string, "null"]}
              metric: {type: boolean}
        examples:
          type: array
          items: {type: object, properties: {title: {type: string}, sql: {type: string}}}

    Status:
      type: object
      required: [pipeline, alive, ready, roles, streams]
      properties:
        pipeline: {type: string}
        alive: {type: boolean}
        ready: {type: boolean}
        edition: {type: string, description: Changes with any edit of the pipeline}
        health:
          description: Whether answers are live and, if they are not, what has stopped
          type: object
          properties:
            state:
              enum: [live, catching up, late, starting, restoring, no topic, stopped, no broker, data lost, stuck, no query role]
            reasons: {$ref: "#/components/schemas/Texts"}
        roles:
          type: array
          items: {$ref: "#/components/schemas/RoleStatus"}
        queries:
          description: The last run of each standing query, on the one worker that runs them.
          type: object
          additionalProperties:
            type: object
            properties:
              at: {type: number, description: Seconds since 1970.}
              state: {enum: [current, behind, lost, failed]}
              reason: {type: [string, "null"]}
        streams:
          description: Of the whole pipeline. Null unless this worker's query role is running.
          type: [array, "null"]
          items: {$ref: "#/components/schemas/StreamStatus"}

    RoleStatus:
      type: object
      description: Counters start at 0 with the process.
      properties:
        role: {enum: [ingest, aggregate, query]}
        phase: {enum: [waiting, joining, recovering, positioning, running]}
        slots: {$ref: "#/components/schemas/Integers"}
        partitions:
          type: array
          items:
            type: object
            properties:
              topic: {type: string}
              partition: {type: integer}
              offset: {type: integer, description: The next to read}
              end: {type: integer}
              lag: {type: integer}
              tallies: {type: object, description: "By stream, what became of the records"}
        records_read: {type: integer}
        checkpoints: {type: integer}
        checkpointed_at: {type: [number, "null"], description: Seconds since the epoch}
        checkpoint_seconds: {type: number}
        checkpoint_bytes: {type: integer}
        bytes_written: {type: integer}
        records_restored: {type: integer}
        records_to_restore: {type: integer}

    StreamStatus:
      type: object
      required: [name, topic, partitions, missing, errors]
      properties:
        name: {type: string}
        topic: {type: string}
        is_join: {type: boolean, description: The topic where a model's rows meet their late labels}
        is_read: {type: boolean, description: By some rollup or model}
        is_absent: {type: boolean, description: Its topic does not exist}
        is_behind: {type: boolean, description: Answers are known to lack some of its records}
        lag: {type: integer, description: "Of all partitions, including those that have never reported"}
        silent: {$ref: "#/components/schemas/Integers", description: Partitions whose next report is overdue}
        partitions:
          description: Each as of its last checkpoint, and of its slowest rollup or model
          type: array
          items:
            type: object
            additionalProperties: false
            properties:
              partition: {type: integer}
              offset: {type: integer}
              counted: {type: integer}
              lag: {type: integer}
              dead_letters: {type: integer}
              filtered: {type: integer}
              repeated: {type: integer}
              too_late: {type: integer}
              age_s: {type: number}
        missing: {$ref: "#/components/schemas/Integers", description: Partitions not heard from}
        errors: {$ref: "#/components/schemas/Texts", description: Why queries of this stream are refused}

    Prediction:
      type: object
      allOf:  # the worker appends each kind's prediction.yaml, so this list must end the file
        - properties:
            prediction: {type: [string, number, boolean, "null"], description: "A class or a cluster's number. Null beside `error`."}
            probabilities: {type: object, additionalProperties: {type: number}}
            error: {type: string, description: Why this row of an array could not be read}
