"""The engines: graphwright's own ways to run a graph."""
