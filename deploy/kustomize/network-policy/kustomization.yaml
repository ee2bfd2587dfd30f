# Shuts the gateways' port to all but the members, and leaves every other port open. Policies add
# up, so this would reopen what a policy of yours has shut: in that case admit port 8780 there.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - policy.yaml

replacements:
  - source: {kind: StatefulSet, fieldPath: spec.selector}
    targets:
      - select: {kind: NetworkPolicy, name: snapgate}
        fieldPaths: [spec.podSelector, spec.ingress.0.from.0.podSelector]
