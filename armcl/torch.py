"""Register armcl's operator with PyTorch, as a process must before it loads an exported or traced program.

Calls need no such import: they take the operator by themselves under autograd, a compiler or a transform.
"""

from armcl._torch import calls as _calls  # noqa: F401

__all__: list[str] = []
