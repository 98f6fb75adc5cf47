"""`radlake extract` for spark-submit: give the study file after this script."""

import sys

from radlake.cli import main

main(["extract", *sys.argv[1:]])
