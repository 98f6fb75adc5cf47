"""`radlake predict` for spark-submit: give the study file after this script."""

import sys

from radlake.cli import main

main(["predict", *sys.argv[1:]])
