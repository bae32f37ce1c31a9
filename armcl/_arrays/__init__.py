"""Arrays of every library, as operands: where each lies, and how to make another like it."""
