"""Concatenations and pads, in the order of the result, so that each of its lines goes to memory once."""
