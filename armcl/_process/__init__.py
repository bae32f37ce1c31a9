"""Living in someone else's process: forks, signals, imports on first use, and warnings."""
