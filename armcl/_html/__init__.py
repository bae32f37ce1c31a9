"""Pictures for notebooks, as HTML. They are drawn from plain numbers, and load only when one is shown."""
