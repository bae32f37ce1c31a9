"""Permute a dense array within its own memory."""
