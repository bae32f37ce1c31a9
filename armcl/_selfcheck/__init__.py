"""The jobs of `python -m armcl`, and the copy limit that they are timed beside."""
