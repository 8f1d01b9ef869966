"""Running a model on more rows than fit in memory.

``splitting`` chooses the axes to split, ``mixing`` finds where rows affect each other, ``memory``
chooses how many rows to take, and ``batches`` runs them.
"""
