"""A dated series: a smooth trend, a yearly pattern that changes slowly, and short-term variation.

Needs one input column, of dates.
"""

import bayesgp as bg

YEAR = 365.25

trend = bg.Trend(name="trend", level=0, memory=bg.between(10 * YEAR, 200 * YEAR))
season = bg.Periodic(name="season", period=YEAR, harmonics=6)
change = bg.Matern32(name="change", lengthscale=bg.between(10 * YEAR, 500 * YEAR))
short = bg.Matern32(name="short", lengthscale=bg.between(30, 2 * YEAR))

gp = bg.GP(trend + season * change + short)
