"""A map: a plane, plus a field that is equally rough in every direction.

Needs coordinates `x` and `y` in the same unit.
"""

import bayesgp as bg

gp = bg.GP(bg.Matern32(["x", "y"], name="field", ard=False), mean=["x", "y"])
