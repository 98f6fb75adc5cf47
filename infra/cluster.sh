#!/usr/bin/env bash
# A small but real cluster on loopback: SeaweedFS as the S3 store, an MLflow server, and a standalone
# Spark master with two one-core workers. Each process has a folder of its own under DIR.
#
#   infra/cluster.sh start DIR    start everything, and write DIR/env for `source`
#   infra/cluster.sh stop DIR     stop everything; the data in DIR stays
#
# Run it where radlake[s3] is installed (PYTHON names that Python). It needs SeaweedFS's `weed` on PATH,
# or micromamba to install it. BASE_PORT (default 17000) moves the ports, BASE_PORT to BASE_PORT+19.
set -euo pipefail

usage="usage: $0 start|stop DIR"
action=${1:?$usage}
mkdir -p "${2:?$usage}"
dir=$(cd "$2" && pwd)
root=$(cd "$(dirname "$0")/.." && pwd)
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
base=${BASE_PORT:-17000}
host=127.0.0.1

find_weed() {
  PATH=$PATH:$root/.tools/seaweedfs/bin
  if ! command -v weed > /dev/null && command -v micromamba > /dev/null; then
    micromamba create --quiet --yes --prefix "$root/.tools/seaweedfs" --channel conda-forge seaweedfs=4.18 >&2
  fi
  command -v weed || { echo "Install SeaweedFS (weed), or micromamba to fetch it." >&2; return 1; }
}

# Runs a command as a process group of its own, in its own folder.
launch() {
  local home=$dir/$1
  shift
  mkdir -p "$home"
  (
    cd "$home"
    set -m
    TMPDIR=$home SPARK_LOCAL_DIRS=$home XDG_CACHE_HOME=$home "$@" > log 2>&1 < /dev/null &
    echo $! > pid
  )
}

await() {
  local name=$1
  shift
  for _ in $(seq 180); do
    "$@" > /dev/null 2>&1 && return
    kill -0 "$(cat "$dir/$name/pid")" 2> /dev/null || break
    sleep 1
  done
  echo "$name did not start; see $dir/$name/log" >&2
  return 1
}

start() {
  local weed spark
  if compgen -G "$dir/*/pid" > /dev/null; then
    echo "A cluster was started in $dir and not stopped; first run: $0 stop $dir" >&2
    exit 1
  fi
  weed=$(find_weed)
  spark=$("$python" -c 'import pyspark; print(pyspark.__path__[0])')
  (
    umask 077
    cat > "$dir/env" << END
export AWS_ACCESS_KEY_ID=$("$python" -c 'import secrets; print(secrets.token_hex(10).upper())')
export AWS_SECRET_ACCESS_KEY=$("$python" -c 'import secrets; print(secrets.token_hex(20))')
export AWS_REGION=us-east-1
export AWS_ENDPOINT_URL=http://$host:$base
export AWS_EC2_METADATA_DISABLED=true
export MLFLOW_TRACKING_URI=http://$host:$((base + 1))
export SPARK_MASTER_URL=spark://$host:$((base + 2))
export SPARK_LOCAL_IP=$host
export SPARK_HOME=$(printf %q "$spark")
export PYSPARK_PYTHON=$(printf %q "$python")
END
  )
  unset AWS_SESSION_TOKEN AWS_PROFILE AWS_ENDPOINT_URL_S3
  # shellcheck source=/dev/null
  source "$dir/env"
  trap stop ERR

  launch s3 "$weed" server -dir=. -ip=$host -ip.bind=$host -master.telemetry=false \
    -master.volumeSizeLimitMB=1024 -volume.max=64 -s3 -s3.port="$base" -s3.port.iceberg=0 \
    -s3.port.grpc=$((base + 3)) -master.port=$((base + 4)) -master.port.grpc=$((base + 5)) \
    -volume.port=$((base + 6)) -volume.port.grpc=$((base + 7)) \
    -filer.port=$((base + 8)) -filer.port.grpc=$((base + 9))
  launch mlflow env MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false \
    "$python" -m mlflow server --host $host --port $((base + 1)) --workers 1 \
    --backend-store-uri sqlite:///mlflow.db --artifacts-destination artifacts
  launch master "$spark/bin/spark-class" org.apache.spark.deploy.master.Master \
    --host $host --port $((base + 2)) --webui-port $((base + 10)) \
    --properties-file "$root/infra/spark-standalone.conf"
  await master grep -q "I have been elected leader" "$dir/master/log"
  for number in $(seq "${WORKERS:-2}"); do
    launch "worker$number" "$spark/bin/spark-class" org.apache.spark.deploy.worker.Worker \
      --host $host --webui-port $((base + 10 + number)) --cores 1 --memory 2g --work-dir work \
      --properties-file "$root/infra/spark-standalone.conf" "$SPARK_MASTER_URL"
  done
  for number in $(seq "${WORKERS:-2}"); do
    await "worker$number" grep -q "Successfully registered" "$dir/worker$number/log"
  done
  await s3 "$python" -c 'import boto3; s3 = boto3.client("s3")
s3.list_buckets()["Buckets"] or s3.create_bucket(Bucket="radlake")'
  await mlflow "$python" -c "import urllib.request as u; u.urlopen('$MLFLOW_TRACKING_URI/health')"
  echo "The cluster is up, with the bucket s3://radlake. Now: source $dir/env"
}

stop() {
  local file groups=()
  for file in "$dir"/*/pid; do
    [ -f "$file" ] && groups+=("-$(cat "$file")") && rm "$file"
  done
  [ ${#groups[@]} -gt 0 ] || return 0
  kill -TERM -- "${groups[@]}" 2> /dev/null || true
  for _ in $(seq 30); do
    kill -0 -- "${groups[@]}" 2> /dev/null || return 0
    sleep 1
  done
  kill -KILL -- "${groups[@]}" 2> /dev/null || true
}

case $action in
  start | stop) set -E; "$action" ;;
  *) echo "$usage" >&2; exit 2 ;;
esac
