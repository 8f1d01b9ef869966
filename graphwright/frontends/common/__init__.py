"""One module for each kind of SOURCE. ``graphwright.api.sources`` holds their table."""
