"""Arm Compute Library's tensor model, with its names and call forms. Dimension 0 is the innermost."""
