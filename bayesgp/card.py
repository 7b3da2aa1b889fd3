"""The one layout in which objects show themselves, in a terminal and in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    import jinja2

ROWS = 10
"""The most points or groups that are listed."""

# Colours are left to the notebook's theme, apart from a rule that shows on light and dark alike.
_PAGE = """<div>
<p><strong>{{ title }}</strong></p>
{% for note in notes %}
<p style="border-left: 4px solid #e69f00; padding-left: 0.6em">{{ note }}</p>
{% endfor %}
{% if code %}<pre>{{ code }}</pre>{% endif %}
{{ table | safe }}
{% if footer %}<p><small>{{ footer }}</small></p>{% endif %}
</div>"""


@dataclass(frozen=True)
class Card:
    """A title, notes that must be seen, any code, a table and a footer, as text or HTML."""

    title: str
    notes: Sequence[str]
    table: pd.DataFrame
    footer: str = ""
    code: str = ""

    def heading(self) -> str:
        """Return the title and the notes."""
        return "\n".join([f"<{self.title}>", *self.notes])

    def text(self) -> str:
        """Return the whole card for a terminal."""
        table = "" if self.table.empty else self.table.to_string(max_cols=12)
        return "\n".join(filter(None, [self.heading(), self.code, table, self.footer]))

    def html(self) -> str:
        """Return the whole card for a notebook, with all text escaped."""
        table = "" if self.table.empty else self.table.to_html(max_cols=12, border=0)
        return _template().render(vars(self), table=table)


@cache
def _template() -> "jinja2.Template":
    import jinja2  # Every fit loads this module, and few need HTML.

    return jinja2.Environment(autoescape=True, trim_blocks=True).from_string(_PAGE)


def counted(count: int, noun: str) -> str:
    """Return "1 point", or "1,000 points"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
