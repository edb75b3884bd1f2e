# storageUri is the folder that `hornbill export` wrote to, or one version in it.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: pets
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 10
    model:
      runtime: hornbill
      modelFormat:
        name: tensorflow
      storageUri: pvc://models/pets
