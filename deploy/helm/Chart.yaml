apiVersion: v2
name: snapgate-raft
description: A JRaft or braft StatefulSet whose new replicas seed themselves from their peers
type: application
version: 0.1.0
appVersion: 0.1.0
