apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: snapgate
spec:
  podSelector: {matchLabels: {from: the-statefulset}}
  policyTypes: [Ingress]
  ingress:
    # Every port, so Raft goes on even where the network plugin knows no endPort.
    - from:
        - podSelector: {matchLabels: {from: the-statefulset}}
    - ports:
        - {port: 1, endPort: 8779}
        - {port: 8781, endPort: 65535}
        - {protocol: UDP}
        - {protocol: SCTP}
