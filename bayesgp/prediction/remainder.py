"""What is left of a model's function when some components or columns are set to zero."""

from collections.abc import Sequence
from dataclasses import dataclass

from bayesgp.errors import InputError
from bayesgp.model.covariance import Covariance, Term
from bayesgp.model.kernels import Coregion
from bayesgp.model.mean import MEAN, NO_MEAN, Mean
from bayesgp.model.model import Model


@dataclass(frozen=True)
class Remainder:
    """The kernel's terms and the part of the mean that are kept."""

    covariance: Covariance
    mean: Mean


def require_terms(model: Model, names: Sequence[str]) -> None:
    """Refuse names that stand for no term."""
    components = [MEAN, *dict.fromkeys(term.name for term in model.covariance.terms)]
    columns = [model.schema.names[place] for place in model.function_places]
    choices = f"the components {components} or the columns {columns}"
    if not names:
        raise InputError(f"Name what to leave out: any of {choices}.")
    for name in names:
        if not isinstance(name, str) or name not in (*components, *columns):
            raise InputError(f"There is no term {name!r} to leave out. Name any of {choices}.")


def remainder(model: Model, names: Sequence[str]) -> Remainder:
    """Leave out the components called `names`, and every term that uses a column so called."""
    named = {term.name for term in model.covariance.terms}.intersection(names)
    terms = [term for term in model.covariance.terms if term.name not in named]
    places = {place for place, name in enumerate(model.schema.names) if name in names}
    for term in terms:
        for place in _entangled(term, places):
            if (name := model.schema.names[place]) not in named:
                raise InputError(
                    f"The term {term.name!r} is one surface over {name!r} and other columns, so it "
                    f"has no part that belongs to {name!r} alone. Average over that column with "
                    f"average(), hold it at a value, or drop it all with without({term.name!r})."
                )
            places.remove(place)  # The name is also a component's, and so means only that.
    for factor in (factor for term in terms for factor in term.factors):
        if isinstance(factor.kernel, Coregion) and places.issuperset(factor.places):
            raise InputError(
                f"The labels of {factor.columns[0].name!r} are outputs with their own scales, and "
                "not departures from a common curve. Predict each, or use average()."
            )
    kept = Covariance(tuple(t for t in terms if places.isdisjoint(Covariance((t,)).places)))
    return Remainder(kept, NO_MEAN if MEAN in names else model.mean.without(places))


def _entangled(term: Term, places: set[int]) -> list[int]:
    """Return those of `places` that share a factor of the term with a column that is kept."""
    shared = (f.places for f in term.factors if not places.issuperset(f.places))
    return sorted({place for own in shared for place in own} & places)
