# Writes the report once kubernetes-job.yaml has ended. Not yet run on a cluster.
# If shards are missing it fails, and `kubectl logs job/dsec-experiment-merge` names them.
apiVersion: batch/v1
kind: Job
metadata:
  name: dsec-experiment-merge
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: merge
          # The same image as the shards', since a run's key covers dsec's code.
          image: registry.example.com/dsec:0.1.0
          workingDir: /experiments
          command: [dsec, experiment, sweep.yaml]
          args: ["--out", "results", "--merge"]
          volumeMounts:
            - { name: experiments, mountPath: /experiments }
      volumes:
        - name: experiments
          persistentVolumeClaim: { claimName: dsec-experiments }
