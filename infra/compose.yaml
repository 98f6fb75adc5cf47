# A standalone Spark cluster and an MLflow server around one study folder, which holds study.yaml,
# its sources and its lake, and which uid 1000 can write.
#
#   STUDY_DIR=/srv/study docker compose -f infra/compose.yaml up -d
#   STUDY_DIR=/srv/study docker compose -f infra/compose.yaml run --rm job
name: radlake

x-radlake: &radlake
  image: radlake
  build: {context: .., dockerfile: infra/Dockerfile}
  volumes: ["${STUDY_DIR:?set STUDY_DIR to the study's folder}:/study"]

services:
  master:
    <<: *radlake
    hostname: master
    command: spark-class org.apache.spark.deploy.master.Master --host master

  worker:
    <<: *radlake
    command: spark-class org.apache.spark.deploy.worker.Worker --work-dir /tmp/work spark://master:7077
    depends_on: [master]
    deploy: {replicas: 2}

  mlflow:
    <<: *radlake
    command: >-
      mlflow server --host 0.0.0.0 --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
      --backend-store-uri sqlite:////study/mlflow.db --artifacts-destination /study/mlflow-artifacts
    environment: {MLFLOW_DISABLE_TELEMETRY: "true"}
    ports: ["127.0.0.1:5000:5000"]

  job:
    <<: *radlake
    command: spark-submit --master spark://master:7077 /src/jobs/run.py /study/study.yaml
    environment: {MLFLOW_TRACKING_URI: "http://mlflow:5000"}
    depends_on: [worker, mlflow]
    profiles: [job]
