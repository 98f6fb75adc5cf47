# A nightly run in one pod, on a study whose sources and lake are on S3. It needs the image of
# infra/Dockerfile, a ConfigMap with study.yaml, and a Secret with the AWS_* and MLFLOW_* variables.
# Run `radlake run` and `radlake freeze` once first, so that deliveries move no earlier row.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: radlake
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          containers:
            - name: radlake
              image: radlake
              imagePullPolicy: IfNotPresent
              # Exit code 3 is done, with newly refused items.
              args: [sh, -c, "radlake run /study/study.yaml || [ $? -eq 3 ]"]
              envFrom:
                - secretRef: {name: radlake-environment}
              resources:
                requests: {cpu: "4", memory: 10Gi}
                limits: {cpu: "4", memory: 10Gi}
              securityContext: {allowPrivilegeEscalation: false}
              volumeMounts:
                - {name: study, mountPath: /study, readOnly: true}
          volumes:
            - name: study
              configMap: {name: radlake-study}
