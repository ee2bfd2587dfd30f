apiVersion: v1
kind: Service
metadata:
  name: counter
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: counter}
  ports:
    - {name: raft, port: 8081}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: counter
spec:
  serviceName: counter
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: counter}
  template:
    metadata:
      labels: {app: counter}
    spec:
      securityContext:
        fsGroup: 1001
      containers:
        - name: app
          # examples/jraft-counter, with its build directory at /app.
          image: jraft-counter:local
          command: [java, -Dlogging.path=/tmp, -cp, "/app/classes:/app/lib/*", snapgate.counter.Main]
          args:
            - --dir=/var/lib/counter/raft
            - --address=$(POD_NAME).$(DOMAIN):8081
            - --peers=counter-0.$(DOMAIN):8081,counter-1.$(DOMAIN):8081,counter-2.$(DOMAIN):8081
            - --control-port=8080
            - --snapshot-interval-s=600
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: DOMAIN
              value: counter.$(POD_NAMESPACE).svc.cluster.local
          ports:
            - {name: raft, containerPort: 8081}
          readinessProbe:
            tcpSocket: {port: raft}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1001
            runAsGroup: 1001
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: state, mountPath: /var/lib/counter}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
