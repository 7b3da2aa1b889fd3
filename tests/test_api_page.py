"""The API page lists every public name, with its keywords and their defaults."""

import inspect
import re
from pathlib import Path

import pytest

import bayesgp as bg
from bayesgp.checks.findings import Diagnosis, Finding
from bayesgp.sklearn import BayesianGPRegressor

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
LISTED = set(re.findall(r"`([^`\n]+)`", PAGE))

INSTANCES = {
    "gp": bg.GP,
    "fit": bg.Fit,
    "prediction": bg.Prediction,
    "fits": bg.Fits,
    "calibration": bg.Calibration,
    "diagnosis": Diagnosis,
    "finding": Finding,
    "estimator": BayesianGPRegressor,
}
"""What the page calls an instance of each class whose members users need."""

NOT_CONSTRUCTED = {
    bg.Fit,
    bg.Prediction,
    bg.Fits,
    bg.Calibration,
    bg.Kernel,
    bg.Family,
    Diagnosis,
    Finding,
}
INTERNAL = {"gp.resolve", "gp.specification", "gp.trend"}


def entry(name, value):
    """Return a name as the page must show it: with its signature, if users call it."""
    constructed = inspect.isclass(value) and not (
        value in NOT_CONSTRUCTED or issubclass(value, Exception)
    )
    if not (constructed or inspect.isfunction(value)):
        return name
    parameters = inspect.signature(value).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return name + str(inspect.Signature(bare)).replace("'", '"')


def members(cls):
    """Return the methods, properties, fields and documented attributes that bayesgp gives it."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("bayesgp"):
            attributes = (inspect.getdoc(base) or "").partition("Attributes\n---")[2]
            found |= dict.fromkeys(re.findall(r"^\w+", attributes, re.MULTILINE))
            found |= dict.fromkeys(inspect.get_annotations(base)) | vars(base)
    arguments = () if cls in NOT_CONSTRUCTED else inspect.signature(cls).parameters
    # scikit-learn adds set_predict_request and its like to each subclass.
    return {
        name: value
        for name, value in found.items()
        if not name.startswith("_") and not name.endswith("_request") and name not in arguments
    }


@pytest.fixture(scope="module")
def entries():
    public = {f"bg.{name}": getattr(bg, name) for name in [*bg.__all__, "__version__"]}
    public["BayesianGPRegressor"] = BayesianGPRegressor
    for instance, cls in INSTANCES.items():
        public |= {f"{instance}.{name}": value for name, value in members(cls).items()}
    return {entry(name, value) for name, value in public.items() if name not in INTERNAL}


def test_every_public_name_is_listed_with_its_signature(entries):
    assert sorted(entries - LISTED) == []


def test_every_listed_name_exists(entries):
    prefixes = tuple(f"{owner}." for owner in ("bg", *INSTANCES))
    names = {text.partition("(")[0] for text in entries}
    listed = {text for text in LISTED if text.startswith(prefixes)}
    assert sorted(listed - entries - names) == []
