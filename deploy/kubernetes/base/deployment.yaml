apiVersion: apps/v1
kind: Deployment
metadata: {name: handvox}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      terminationGracePeriodSeconds: 25  # the drain's delay and timeout, and some to spare
      automountServiceAccountToken: false
      enableServiceLinks: false  # their variables begin with HANDVOX_, like the settings
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: handvox
          image: handvox
          env:
            - {name: HANDVOX_MODEL, value: depth color rgbd}
            - {name: HANDVOX_DRAIN_DELAY, value: "8"}
            - name: HANDVOX_API_KEY
              valueFrom:
                secretKeyRef: {name: handvox, key: api-key, optional: true}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 50051}
          resources:
            requests: {cpu: "2", memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 3
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
