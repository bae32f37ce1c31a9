"""The public functions, which take arrays and axes in NumPy order."""
