"""`radlake evaluate` for spark-submit: give the study file after this script."""

import sys

from radlake.cli import main

main(["evaluate", *sys.argv[1:]])
