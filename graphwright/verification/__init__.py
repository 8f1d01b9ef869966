"""Running two models on the same inputs, and judging their results.

``written`` proves a conversion, and ``pairs`` compares any two models. Both hand two ``Side``
objects to the one judge, in ``trial``.
"""
