"""Writers that turn a graph into a target's files."""
