"""`radlake harmonize` for spark-submit: give the study file after this script."""

import sys

from radlake.cli import main

main(["harmonize", *sys.argv[1:]])
