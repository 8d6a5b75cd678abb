# An experiment in 8 shards. Not yet run on a cluster. It needs:
# - the image of deploy/image, or another with dsec on its PATH;
# - a ReadWriteMany claim, dsec-experiments, that holds sweep.yaml and the files that it names.
#
#   kubectl apply -f kubernetes-job.yaml
#   kubectl wait --for=condition=complete --timeout=24h job/dsec-experiment
#   kubectl apply -f kubernetes-merge.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: dsec-experiment
spec:
  completionMode: Indexed
  # The N of --shard below.
  completions: 8
  parallelism: 8
  # A retried pod repeats only the runs that it had not finished. Needs Kubernetes 1.29.
  backoffLimitPerIndex: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: shard
          image: registry.example.com/dsec:0.1.0
          workingDir: /experiments
          command: [dsec, experiment, sweep.yaml]
          # Node can see more cores than the pod may use, so --jobs repeats the request.
          args: ["--out", "results", "--jobs", "4", "--shard", "$(SHARD)/8"]
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            requests: { cpu: "4", memory: 8Gi }
            limits: { memory: 8Gi }
          volumeMounts:
            - { name: experiments, mountPath: /experiments }
      volumes:
        - name: experiments
          persistentVolumeClaim: { claimName: dsec-experiments }
