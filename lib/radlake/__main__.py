"""`python -m radlake` is the `radlake` command."""

from radlake.cli import main

main()
