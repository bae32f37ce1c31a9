"""The kernel families, one to a file: when it applies, what it costs, its table and its loop.

`family.py` says what a family provides, and what it may count on. `boxes.py` calls on them for joins and
pictures, which have no plan of their own for each piece.
"""
