"""A graph as classes and statements, for the targets that write source, and its Python printer."""
