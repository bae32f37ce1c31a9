"""The kernel families, one to a file: when it applies, what it costs, its table and its loop.

`family.py` says what a family provides, and what it may count on.
"""
