{{- $taken := list (int .Values.raft.port) }}
{{- range .Values.app.ports }}
{{- $taken = append $taken (int .containerPort) }}
{{- end }}
{{- if has (int .Values.gateway.port) $taken }}
{{- fail "gateway.port is one of the application's ports; choose another" }}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "raft.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ .Values.replicas }}
  # Started in order, a first pod that is ready only with a quorum would wait for ever.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "raft.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "raft.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the gateway's --grace.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: {{ int .Values.user }}
        runAsGroup: {{ int .Values.group }}
        fsGroup: {{ int .Values.group }}
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      initContainers:
        {{- include "snapgate.seeders" . | trim | nindent 8 }}
      containers:
        {{- include "raft.app" . | nindent 8 }}
        {{- include "snapgate.gateway" . | nindent 8 }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: snapgate-token
          secret:
            secretName: {{ .Values.token.existingSecret | default (include "snapgate.name" .) }}
            defaultMode: 288 # 0440
        {{- with .Values.tls.existingSecret }}
        - name: snapgate-tls
          secret:
            secretName: {{ . }}
            defaultMode: 288
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.volume.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.volume.size }}}
