"""Damaged model files must give a result or a clear error. Run ``python -m tests.mutation``."""
