apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: handvox}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: handvox}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 55}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 600}  # each replica that goes gives its streams' hands new ids
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: handvox}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: handvox}
