"""Running two models on the same inputs, and judging their results.

``written`` proves a conversion, and ``pairs`` compares any two models. Both hand two ``Side``
objects to a ``Trial``, which draws inputs, has the ``Judge`` compare the results item by item, and
measures what those inputs reached.
"""
