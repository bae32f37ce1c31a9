"""`python -m armcl`: check this machine."""

import sys

from armcl._selfcheck.jobs import main

if __name__ == "__main__":
    sys.exit(main())
