"""What a warm start need not work out again, kept in the cache folder as plain data."""
