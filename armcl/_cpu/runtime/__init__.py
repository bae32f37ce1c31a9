"""Threads, forks and the JIT cache: how compiled code is loaded and run."""
