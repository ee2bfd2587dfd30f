{{- /* The first gives each pod its name. The second is the one name behind which fetch finds every gateway. */}}
{{- range $name, $port := dict .Release.Name (list "raft" .Values.raft.port) (include "snapgate.name" .) (list "snapgate" .Values.gateway.port) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "raft.labels" $ | nindent 4 }}
spec:
  clusterIP: None
  # Members must find each other in order to become ready, and an unready one's snapshot is good.
  publishNotReadyAddresses: true
  selector:
    {{- include "raft.selector" $ | nindent 4 }}
  ports:
    - {name: {{ first $port }}, port: {{ last $port }}}
{{- end }}
