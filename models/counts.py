"""A rate that changes smoothly, seen through counts that may scatter more than Poisson's.

Needs a numeric or date column `time`, and `exposure`: the period or population of each count.
"""

import bayesgp as bg

gp = bg.GP(bg.Matern52("time"), family=bg.NegativeBinomial(exposure="exposure"))
