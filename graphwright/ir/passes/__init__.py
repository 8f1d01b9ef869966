"""Passes over a graph, one to a module. Each changes it in place and says whether it did."""
