apiVersion: v2
name: sketchwood
description: Kafka stream workers that keep sketches and drift-following models, queried in SQL
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
