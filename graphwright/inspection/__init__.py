"""Describing a model without compiling it: a table by module, JSON, and a page with its graph."""
