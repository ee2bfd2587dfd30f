# The one name behind which fetch finds every gateway.
apiVersion: v1
kind: Service
metadata:
  name: snapgate
spec:
  clusterIP: None
  # An unready member's snapshot is as good as any.
  publishNotReadyAddresses: true
  selector: {from: the-statefulset}
  ports:
    - {name: snapgate, port: 8780}
