"""How closely two correct runs of a float32 model agree."""

TOLERANCE = 3e-4
"""The difference that always passes, as a share of an output's largest value."""

MASK_FILL = -1e9
"""Values from here down mark masked items, and must not set the scale for the others."""
