# Lets an InferenceService in this namespace say `runtime: hornbill`. Set the image.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: hornbill
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  # Never chosen unasked: this image opens exports, and not every SavedModel.
  supportedModelFormats:
    - name: tensorflow
      autoSelect: false
  protocolVersions: [v1, v2, grpc-v1, grpc-v2]
  containers:
    - name: kserve-container
      image: registry.example.com/hornbill:0.1.0
      args:
        - --model_name={{.Name}}
        - --model_base_path=/mnt/models
        - --rest_api_port=8080
        - --port=9000
      startupProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
        failureThreshold: 300
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 3
        timeoutSeconds: 3
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
      volumeMounts:
        - name: cache
          mountPath: /cache
  volumes:
    - name: cache
      emptyDir: {}
