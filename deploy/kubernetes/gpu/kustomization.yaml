apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: handvox, newTag: gpu}
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: handvox}
      spec:
        progressDeadlineSeconds: 1800  # time for a node, the image and the start
        template:
          spec:
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - name: handvox
                resources:
                  requests: {memory: 4Gi}
                  limits: {memory: 8Gi, nvidia.com/gpu: 1}
                startupProbe: {failureThreshold: 900}  # the first start builds the engines
                volumeMounts: [{name: engines, mountPath: /engines}]
            volumes: [{name: engines, emptyDir: {}}]
