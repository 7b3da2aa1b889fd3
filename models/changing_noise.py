"""A smooth curve whose noise is larger at some times than at others.

Needs a numeric or date column `time`.
"""

import bayesgp as bg

gp = bg.GP(bg.Matern52("time"), noise=bg.Noise(varies_with="time"))
