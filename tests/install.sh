#!/usr/bin/env bash
# Installs radlake outside the checkout, in a new environment, and runs the demo from it.
#
#   tests/install.sh wheel|git|offline [PYTHON]
#
# offline prepares a folder of wheels and jars, then installs and runs with no package index and no Maven.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"${2:-$root/.venv/bin/python}" -m venv env
pip() { env/bin/python -m pip --quiet --disable-pip-version-check "$@"; }
pinned=(--constraint "$root/constraints.txt")

case ${1:-} in
  wheel)
    pip wheel --no-deps --wheel-dir wheels "$root"
    pip install "${pinned[@]}" wheels/radlake-*.whl
    ;;
  git)
    pip install "git+file://$root"
    ;;
  offline)
    pip wheel "${pinned[@]}" --wheel-dir wheels "$root"
    "$root/.venv/bin/radlake" jars jars > /dev/null
    pip install --no-index --find-links wheels radlake
    export RADLAKE_JARS=$work/jars RADLAKE_MAVEN_URL=file:///nowhere
    ;;
  *)
    echo "usage: $0 wheel|git|offline [PYTHON]" >&2
    exit 2
    ;;
esac

time env/bin/radlake demo
env/bin/radlake sql radlake-demo/study.yaml --format csv \
  "SELECT max(ci_low) > 0.5 AS found FROM results WHERE metric = 'c_index'" | grep -x true
test -s radlake-demo/lake/report/report.html
