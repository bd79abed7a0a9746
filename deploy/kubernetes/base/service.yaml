apiVersion: v1
kind: Service
metadata: {name: handvox}
spec:
  ports:
    - {name: http, port: 8000, targetPort: http, appProtocol: http}
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c}
