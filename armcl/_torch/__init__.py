"""armcl's functions as one operator of PyTorch, for calls that it must see."""
