"""`radlake report` for spark-submit: give the study file after this script."""

import sys

from radlake.cli import main

main(["report", *sys.argv[1:]])
