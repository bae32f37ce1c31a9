"""Codes in blocks: how they are stored, and where blocks lie. It knows no compiler and no device."""
