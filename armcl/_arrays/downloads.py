"""Small arrays whose values the host must see."""


def downloaded(x: object) -> object:
    """From a GPU, by its own library. Anything else stays as it is."""
    if hasattr(x, "cpu"):
        return x.cpu()
    return x.get() if hasattr(x, "get") and type(x).__module__.startswith(("cupy", "pyopencl")) else x
