"""Modules, layers, and the functions that layers call."""
