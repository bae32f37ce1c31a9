"""The GPU tests share the views of the CPU's tests, and the tools of ACL's."""

import sys
from pathlib import Path

sys.path += [str(Path(__file__).parents[1]), str(Path(__file__).parents[1] / "acl")]
