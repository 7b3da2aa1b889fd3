"""What a diagnosis consists of."""

import textwrap
from dataclasses import dataclass, field, replace
from typing import Literal

type Severity = Literal["error", "warning", "note"]

_WIDTH = 96


def severity(matters: object) -> Severity:
    """Make a fault a warning if it would change the answer by much, and otherwise a note."""
    return "warning" if matters else "note"


@dataclass(frozen=True)
class Finding:
    """One thing worth knowing about a fit, and what to do about it.

    An "error" means that the numbers are not the model's answer, and a "warning" that a fault in
    the model changes the answer by enough to matter. A "note" is anything less. `advice` is in
    words, and `remedy_code`, if there is any, is an expression for the mended `GP`.
    """

    code: str
    severity: Severity
    message: str
    advice: str
    remedy_code: str = ""

    @property
    def remedy(self) -> str:
        """The advice, then any code."""
        return f"{self.advice}\n{self.remedy_code}".strip()

    def __str__(self) -> str:
        words = _filled(
            f"{self.severity} [{self.code}]: {self.message}", f"  Remedy: {self.advice}"
        )
        return f"{words}\n{textwrap.indent(self.remedy_code, '    ')}".strip()


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The findings about a fit, most serious first, and what was and was not checked."""

    findings: list[Finding]
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether there is nothing worse than a note."""
        return all(finding.severity == "note" for finding in self.findings)

    @property
    def verdict(self) -> str:
        """The diagnosis in one sentence."""
        codes = {finding.code for finding in self.findings}
        if "approximation_failed" in codes:
            return "Do not rely on this fit: its approximation is not accurate enough."
        if any(finding.severity == "error" for finding in self.findings):
            return "Do not rely on this fit: the sampler did not converge."
        if not self.ok:
            return "Use this fit with care: the model has a fault that changes its answers."
        if "too_few_rows" in codes:
            return "No problem was found, but there are too few rows for most of the checks."
        return "This fit passed: no check found a fault that would change its answers by much."

    def __repr__(self) -> str:
        lists = {"Checked": self.checked, "Not checked": self.not_checked}
        scope = [
            _filled(f"{title}: {'; '.join(items)}.") for title, items in lists.items() if items
        ]
        shown: list[Finding] = []
        for finding in self.findings:
            is_repeat = finding.remedy_code in [each.remedy_code or None for each in shown]
            shown.append(
                replace(finding, remedy_code="(the model above)") if is_repeat else finding
            )
        return "\n".join([self.verdict, *map(str, shown), *scope])


def _filled(*paragraphs: str) -> str:
    return "\n".join(textwrap.fill(text, _WIDTH, subsequent_indent="  ") for text in paragraphs)
