"""The two promises. At a release, run ``python -m tests.compatibility VERSION``."""
