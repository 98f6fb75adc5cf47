"""MIRP and pictologics on IBSI 1's features, run in the peers' own environment."""

import json
import os
import subprocess
from pathlib import Path

PEER_PYTHON = Path(__file__).parents[2] / ".venv-peers/bin/python"
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PICTOLOGICS_NUM_THREADS"], "1")


def run_peer(peer, jobs):
    """Return the seconds and features of each (image, mask, settings), or None without the peer."""
    if not any(PEER_PYTHON.parents[1].glob(f"lib/*/site-packages/{peer}")):
        return None
    script = Path(__file__).parents[1] / "benchmarks/peer_ibsi.py"
    environment = os.environ | ONE_THREAD | {"PICTOLOGICS_DISABLE_WARMUP": "1"}
    output = subprocess.check_output(
        [PEER_PYTHON, script, peer, json.dumps(jobs, default=str)], env=environment
    )
    return json.loads(output.splitlines()[-1])
