"""Functions that work item by item, with torch's broadcasting and type promotion."""
