apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs: {app.kubernetes.io/name: handvox}
    includeSelectors: true
resources: [deployment.yaml, service.yaml, scaling.yaml]
images:
  - {name: handvox, newTag: cpu}  # set newName to your registry's
