{{- define "raft.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "raft.labels" -}}
{{ include "raft.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{/* What follows a Service's name in DNS. */}}
{{- define "raft.zone" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{/* The name of the gateways' Service, and of the chart's own token. */}}
{{- define "snapgate.name" -}}
{{ .Release.Name }}-snapgate
{{- end }}

{{- define "snapgate.scheme" -}}
{{ if .Values.tls.existingSecret }}https{{ else }}http{{ end }}
{{- end }}
