"""What the torch API is built on: dtypes, the strided tensor, tracing, and lowering to IR ops."""
