"""The native engine: generated C, compiled once and cached."""
