# Serves the versions in pets/ on the claim "models". Set the image, the model's name and the claim.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hornbill
spec:
  # No replicas here: each `kubectl apply` would undo the autoscaler's choice.
  selector:
    matchLabels:
      app: hornbill
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app: hornbill
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /metrics
    spec:
      automountServiceAccountToken: false
      # More than the drain delay, plus the 25 seconds that requests in flight may take.
      terminationGracePeriodSeconds: 45
      containers:
        - name: hornbill
          image: registry.example.com/hornbill:0.1.0
          args:
            - --drain_delay_seconds=10
          env:
            - name: MODEL_NAME
              value: pets
          ports:
            - name: grpc
              containerPort: 8500
            - name: http
              containerPort: 8501
          # The ports open when the model has been verified on this node. That may take ten minutes.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          # Slower than the server, which replaces a stuck worker after ten seconds.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          # The CPU limit sets the number of workers and of each engine's threads.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
            - name: cache
              mountPath: /cache
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: models
            readOnly: true
        - name: cache
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: hornbill
spec:
  selector:
    app: hornbill
  ports:
    - name: grpc
      port: 8500
      targetPort: grpc
      appProtocol: kubernetes.io/h2c
    - name: http
      port: 8501
      targetPort: http
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: hornbill
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: hornbill
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
