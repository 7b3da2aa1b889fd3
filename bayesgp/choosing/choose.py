"""From what the user asked for to a resolved model."""

from typing import Any

from bayesgp.data.table import Data
from bayesgp.model.model import Model
from bayesgp.model.resolve import resolve
from bayesgp.model.specification import Specification


def settle(asked: Specification, X: Any, y: Any) -> tuple[Model, Data, list[str]]:
    """Return the resolved model, its training data, and notes on both."""
    return resolve(asked, X, y)
