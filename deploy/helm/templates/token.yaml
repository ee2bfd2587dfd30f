{{- if not .Values.token.existingSecret }}
{{- $installed := lookup "v1" "Secret" .Release.Namespace (include "snapgate.name" .) -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "snapgate.name" . }}
  labels:
    {{- include "raft.labels" . | nindent 4 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) $installed | quote }}
{{- end }}
