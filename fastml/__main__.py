"""`python -m fastml` is the `fastml` command."""

import sys

from fastml.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
