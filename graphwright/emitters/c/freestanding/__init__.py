"""C for microcontrollers: fixed sizes, weights in flash, and one static arena.

``lowering`` leaves a graph with only the ops in the table of ``spelling``. ``program`` writes
them with a ``Writer`` and plans the arena. ``folder`` fills in the three files.
"""
