"""Frame formats, placements and tables for resampling. Nothing here knows a compiler or a device."""
