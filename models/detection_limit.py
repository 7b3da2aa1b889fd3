"""A positive quantity, such as a concentration, that is sometimes below a limit of detection.

Needs a numeric or date column `time`, and `censored`: −1 where the response holds the limit and
the value is below it, and otherwise 0.
"""

import bayesgp as bg

gp = bg.GP(bg.Matern52("time"), family=bg.Normal("log", censored="censored"))
