apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: snapgate-seed
          image: snapgate
          args:
            - fetch
            - http://snapgate:8780
            - /data/$(RAFT_STORE)
            - --store=$(RAFT_STORE)
            - --optional
            - --if-empty
            - --node=$(RAFT_HOST):$(RAFT_PORT)
            - --token-file=/etc/snapgate/token/token
            - --json
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: RAFT_HOST, value: from-settings}
            - {name: RAFT_PORT, value: "0"}
            - {name: RAFT_STORE, value: from-settings}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: from-settings, mountPath: /data}
            - {name: snapgate-token, mountPath: /etc/snapgate/token, readOnly: true}
      volumes:
        - name: snapgate-token
          secret: {secretName: snapgate-token}
