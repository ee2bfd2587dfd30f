# Holds back a pod that has no snapshot, which keeps an emptied voter from starting. List it after
# ../snapgate once every member has taken one: a cluster cannot make its first start with it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: StatefulSet}
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: snapgate-seed}
      - {op: copy, from: /spec/template/spec/initContainers/0, path: /spec/template/spec/initContainers/1}
      - {op: replace, path: /spec/template/spec/initContainers/1/name, value: snapgate-require}
      - {op: replace, path: /spec/template/spec/initContainers/1/args, value: [verify, /data/$(RAFT_STORE)]}
