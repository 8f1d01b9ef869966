"""Quantisation: one step from a float graph to a quantised one, before any target."""
