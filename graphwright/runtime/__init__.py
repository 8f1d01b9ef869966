"""Running graphs. Importing this package loads nothing heavy."""
