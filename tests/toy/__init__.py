"""A toy format and a toy target: a chain of unary operators on a vector, one to a line."""
