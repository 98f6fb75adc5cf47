"""`radlake run` for spark-submit: give the study file after this script."""

import sys

from radlake.cli import main

main(["run", *sys.argv[1:]])
