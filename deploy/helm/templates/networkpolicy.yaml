{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "raft.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "raft.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # A policy shuts whatever it does not list, and JRaft's clients use the Raft port too.
    - ports:
        - {port: {{ .Values.raft.port }}}
        {{- range .Values.app.ports }}
        - {port: {{ .containerPort }}, protocol: {{ .protocol | default "TCP" }}}
        {{- end }}
    - from:
        - podSelector:
            matchLabels:
              {{- include "raft.selector" . | nindent 14 }}
    {{- with .Values.networkPolicy.gatewayFrom }}
    - from: {{ toJson . }}
      ports:
        - {port: {{ $.Values.gateway.port }}}
    {{- end }}
{{- end }}
