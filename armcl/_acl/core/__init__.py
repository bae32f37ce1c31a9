"""Shapes, windows and infos: what describes a tensor without holding its memory."""
