"""Quantized checkpoints. `methods` knows each format's names and shapes, and `decoding` does the work."""
