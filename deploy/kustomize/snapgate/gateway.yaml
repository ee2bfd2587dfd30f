# Appended rather than merged, so that the application stays kubectl's default container.
- op: add
  path: /spec/template/spec/containers/-
  value:
    name: snapgate
    image: snapgate
    args:
      - serve
      # The mount point exists before the application has made its stores.
      - /data
      - --listen=0.0.0.0:8780
      - --advertise=http://$(RAFT_HOST):8780
      - --throttle=50MiB
      - --log-format=json
      - --token-file=/etc/snapgate/token/token
    env:
      - name: POD_NAME
        valueFrom: {fieldRef: {fieldPath: metadata.name}}
      - name: POD_NAMESPACE
        valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
      - {name: RAFT_HOST, value: from-settings}
    ports:
      - {name: snapgate, containerPort: 8780}
    # No readiness probe: an unready gateway would take the application out of its Services.
    livenessProbe:
      httpGet: {path: /healthz, port: snapgate}
      timeoutSeconds: 5
      failureThreshold: 6
    terminationMessagePolicy: FallbackToLogsOnError
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 256Mi}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      readOnlyRootFilesystem: true
      seccompProfile: {type: RuntimeDefault}
    volumeMounts:
      - {name: from-settings, mountPath: /data, readOnly: true}
      - {name: snapgate-token, mountPath: /etc/snapgate/token, readOnly: true}
