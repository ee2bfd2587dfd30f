# Stands for the manifests that you already have. It knows nothing of snapgate.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - counter.yaml
