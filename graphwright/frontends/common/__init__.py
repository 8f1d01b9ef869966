"""What the formats share: the ``Source`` interface, cuts, shapes, the Hub and the graph cache."""
