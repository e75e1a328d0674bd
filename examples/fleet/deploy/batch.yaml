apiVersion: batch/v1
kind: Job
metadata:
  name: captions
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: REGISTRY/chat:1.0
