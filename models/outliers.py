"""A smooth function of every column, which a few wild values hardly move."""

import bayesgp as bg

gp = bg.GP(bg.Matern52(), family=bg.StudentT())
