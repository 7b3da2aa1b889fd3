"""The options that choose a family."""

import re
from argparse import ArgumentParser, Namespace
from dataclasses import fields, replace
from typing import TYPE_CHECKING

from bayesgp.errors import InputError

if TYPE_CHECKING:
    from bayesgp.gp import GP

_NAMES = ("normal", "student-t", "poisson", "negative-binomial", "bernoulli", "binomial")
_COLUMNS = {
    "exposure": "for counts, the time, area or population that each covers",
    "trials": "for binomial, each row's number of trials",
    "censored": "-1 where the value is below --y, 1 where it is above, and otherwise 0",
}


def add_options(parser: ArgumentParser) -> None:
    """Add --family, and the options that a family may take."""
    group = parser.add_argument_group("how the response depends on the function")
    group.add_argument(
        "--family",
        type=_spelled,
        choices=_NAMES,
        help="by default it is chosen, or normal if the model has a kernel",
    )
    group.add_argument(
        "--transform", choices=["log", "logit", "boxcox"], help="for normal and student-t"
    )
    for name, meaning in _COLUMNS.items():
        group.add_argument(f"--{name}", metavar="COLUMN", help=meaning)


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def _spelled(name: str) -> str:
    """Take StudentT and student_t for student-t."""
    return next((known for known in _NAMES if _letters(known) == _letters(name)), name)


def with_family(gp: "GP", options: Namespace) -> "GP":
    """Give the model the family that the options describe, if they describe one."""
    from bayesgp.model.families import Family

    given = {name: value for name in ("transform", *_COLUMNS) if (value := getattr(options, name))}
    if not (options.family or given):
        return gp
    if gp.family:
        raise InputError(
            f"The model file already has family={gp.family!r}. Drop it there, or drop the option."
        )
    name = options.family or "normal"
    kind = next(kind for key, kind in Family.registry.items() if key.lower() == _letters(name))
    if extra := sorted(set(given) - {field.name for field in fields(kind)}):
        raise InputError(f"--family {name} takes no --{extra[0]}. Choose a family that does.")
    if name == "binomial" and not given:
        raise InputError("--family binomial needs --trials. For one trial each, use bernoulli.")
    return replace(gp, family=kind(**given))
