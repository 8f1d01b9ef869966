"""What every later release must keep. ``python -m tests.compatibility`` records additions."""
