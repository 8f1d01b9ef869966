"""Putting finished files in place, so that nothing of the user's is lost."""
