"""Repeated measurements: one curve that all groups share, plus each group's own departure.

Needs a numeric or date column `time` and a column of labels `group`.
"""

import bayesgp as bg

shared = bg.Matern52("time", name="shared")
own = bg.Matern52("time", name="own") * bg.Group("group")

gp = bg.GP(shared + own)
