"""Readers that turn a source model into a graph."""
