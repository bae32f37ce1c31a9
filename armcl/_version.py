"""The release, which a pickled job also carries."""

VERSION = "0.2.0"
