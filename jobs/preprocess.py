"""`radlake preprocess` for spark-submit: give the study file after this script."""

import sys

from radlake.cli import main

main(["preprocess", *sys.argv[1:]])
