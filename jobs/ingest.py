"""`radlake ingest` for spark-submit: give the study file after this script."""

import sys

from radlake.cli import main

main(["ingest", *sys.argv[1:]])
