"""What a diagnosis consists of."""

import textwrap
from dataclasses import dataclass
from typing import Literal

type Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    """One thing worth knowing about a fit, and what to do about it.

    An "error" means that the numbers are not the model's answer, a "warning" that the model does
    not suit the data, and a "note" that nothing is wrong.
    """

    code: str
    severity: Severity
    message: str
    remedy: str

    def __str__(self) -> str:
        parts = (f"{self.severity} [{self.code}]: {self.message}", f"  Remedy: {self.remedy}")
        return "\n".join(textwrap.fill(part, 96, subsequent_indent="  ") for part in parts)


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The findings about a fit, most serious first."""

    findings: list[Finding]

    @property
    def ok(self) -> bool:
        """Whether there is nothing worse than a note."""
        return all(finding.severity == "note" for finding in self.findings)

    @property
    def verdict(self) -> str:
        """The diagnosis in one sentence."""
        if any(finding.code == "approximation_failed" for finding in self.findings):
            return "Do not rely on this fit: its approximation is not accurate enough."
        if any(finding.severity == "error" for finding in self.findings):
            return "Do not rely on this fit: the sampler did not converge."
        if not self.ok:
            return "Use this fit with care: in some ways the model does not suit the data."
        if any(finding.code == "too_few_rows" for finding in self.findings):
            return "No problem was found, but there are too few rows for most of the checks."
        return "This fit passed every check."

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *map(str, self.findings)])
