"""What to copy, in bytes: layouts, plans and guards. Nothing here knows a compiler or a device."""
