# Adds the seeding init container and the gateway to the one StatefulSet among your resources.
# It reads the ConfigMap snapgate-settings; ../example has one.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - service.yaml

patches:
  - {path: seed.yaml, target: {kind: StatefulSet}}
  - {path: gateway.yaml, target: {kind: StatefulSet}}

images:
  - {name: snapgate, newTag: 0.1.0}

replacements:
  - source: {kind: StatefulSet, fieldPath: spec.selector.matchLabels}
    targets:
      - select: {kind: Service, name: snapgate}
        fieldPaths: [spec.selector]
  - source: {name: snapgate-settings, fieldPath: data.host}
    targets:
      - select: {kind: StatefulSet}
        fieldPaths:
          - spec.template.spec.initContainers.[name=snapgate-seed].env.[name=RAFT_HOST].value
          - spec.template.spec.containers.[name=snapgate].env.[name=RAFT_HOST].value
  - source: {name: snapgate-settings, fieldPath: data.port}
    targets:
      - select: {kind: StatefulSet}
        fieldPaths:
          - spec.template.spec.initContainers.[name=snapgate-seed].env.[name=RAFT_PORT].value
  - source: {name: snapgate-settings, fieldPath: data.store}
    targets:
      - select: {kind: StatefulSet}
        fieldPaths:
          - spec.template.spec.initContainers.[name=snapgate-seed].env.[name=RAFT_STORE].value
  - source: {name: snapgate-settings, fieldPath: data.volume}
    targets:
      - select: {kind: StatefulSet}
        fieldPaths:
          - spec.template.spec.initContainers.[name=snapgate-seed].volumeMounts.[mountPath=/data].name
          - spec.template.spec.containers.[name=snapgate].volumeMounts.[mountPath=/data].name
  - source: {name: snapgate-settings, fieldPath: data.user}
    targets:
      - select: {kind: StatefulSet}
        fieldPaths:
          - spec.template.spec.initContainers.[name=snapgate-seed].securityContext.runAsUser
          - spec.template.spec.containers.[name=snapgate].securityContext.runAsUser
  - source: {name: snapgate-settings, fieldPath: data.group}
    targets:
      - select: {kind: StatefulSet}
        fieldPaths:
          - spec.template.spec.initContainers.[name=snapgate-seed].securityContext.runAsGroup
          - spec.template.spec.containers.[name=snapgate].securityContext.runAsGroup
