"""Where the results are, and how they look in Markdown."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Sources:
    results: Path
    charts: Path

    def link(self, name: str, text: str) -> str:
        """Copies a chart or a table from the results to the manual, and returns the link to it."""
        self.charts.mkdir(exist_ok=True)
        shutil.copyfile(self.results / name, self.charts / name)
        return f"[{text}]({self.charts.name}/{name})"

    def image(self, name: str, text: str) -> str:
        return "!" + self.link(name, text)


Part = Callable[[Sources], str]  # gives no text if it has no results


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    top = ["| " + " | ".join(heading) + " |", "|" + "---|" * len(heading)]
    return "\n".join(top + lines) if lines else ""


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)
