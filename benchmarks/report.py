"""Make the manual's tables from the benchmarks' JSON files, and compare or pool runs. See `benchmarks.results`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import jinja2
import typer

from benchmarks.results import MEASURED, Figure, Rounds, Run, read_runs

ROOT = Path(__file__).parents[1]
TEMPLATES = Path(__file__).with_name("templates")
NOT_MEASURED = "not measured"
_TABLE = re.compile(r"^(<!-- table: (\S+) -->\n).*?^(<!-- end of table -->)", re.MULTILINE | re.DOTALL)

app = typer.Typer(help=__doc__, add_completion=False, pretty_exceptions_enable=False)
RunFolder = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The --output of another run.")]


class Tables:
    """Renders the templates with the figures of some runs. Templates call its methods, from `figure` to `versions`."""

    def __init__(self, runs: dict[str, Run], templates: Path = TEMPLATES) -> None:
        self._runs = runs
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(templates),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        for method in (self.figure, self.value, self.scaled, self.has, self.machine, self.versions):
            self._environment.globals[method.__name__] = method

    def figure(self, benchmark: str, name: str) -> str:
        """A figure with its spread."""
        return self._find(benchmark, name).show() if benchmark in self._runs else NOT_MEASURED

    def value(self, benchmark: str, name: str) -> str:
        """A figure without its spread."""
        return self._find(benchmark, name).show(with_spread=False) if benchmark in self._runs else NOT_MEASURED

    def scaled(self, benchmark: str, name: str, factor: float, unit: str) -> str:
        """A figure's value times `factor`, in another unit."""
        if benchmark not in self._runs:
            return NOT_MEASURED
        return Rounds([[self._find(benchmark, name).value * factor]], unit, drift=0).show()

    def has(self, benchmark: str, name: str) -> bool:
        return benchmark in self._runs and name in self._runs[benchmark].figures

    def machine(self, benchmark: str) -> str:
        if benchmark not in self._runs:
            return NOT_MEASURED
        machine = self._runs[benchmark].machine
        return f"{machine.processor}, {machine.cores} cores, {machine.vector_instructions}"

    def versions(self, benchmark: str) -> str:
        if benchmark not in self._runs:
            return NOT_MEASURED
        return ", ".join(f"{name} {version}" for name, version in self._runs[benchmark].machine.versions.items())

    def render(self, table: str) -> str:
        return self._environment.get_template(f"{table}.md").render().strip()

    def fill(self, page: str) -> str:
        """The page's text with every marked table rendered afresh."""
        return _TABLE.sub(lambda found: f"{found[1]}\n{self.render(found[2])}\n\n{found[3]}", page)

    def _find(self, benchmark: str, name: str) -> Figure:
        if not self.has(benchmark, name):
            raise LookupError(f"{benchmark}.json has no figure {name!r}. Correct the template, or run it again.")
        return self._runs[benchmark].figures[name]


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def disagreements(first: Run, second: Run) -> list[str]:
    """One line for each figure that only one run has, or whose second value is outside the first run's spread."""
    lines = [f"{name}: in one run only" for name in sorted(first.figures.keys() ^ second.figures.keys())]
    for name, stated in first.figures.items():
        again = second.figures.get(name)
        if again is not None and not (type(again) is type(stated) and stated.admits(again)):
            lines.append(f"{name}: stated {stated.show()}, but then {again.show(with_spread=False)}")
    return lines


def add_rounds(first: Run, second: Run) -> None:
    """Add the second run's rounds to the first, whose scores and texts stay."""
    if (first.machine, first.quick, first.figures.keys()) != (second.machine, second.quick, second.figures.keys()):
        raise ValueError("Only runs with the same machine, versions, sizes and figures can be pooled.")
    for name, figure in first.figures.items():
        if isinstance(figure, Rounds):
            figure.runs += [run for run in second.figures[name].runs if run not in figure.runs]


@app.command()
def tables() -> None:
    """Rewrite the marked tables of the README and the manual."""
    committed = Tables(read_runs(MEASURED))
    for page in pages():
        page.write_text(committed.fill(page.read_text()))


@app.command()
def preview(folder: RunFolder, names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Print the named tables, or all, with the figures of another run."""
    other = Tables(read_runs(folder))
    for name in names or sorted(path.stem for path in TEMPLATES.glob("*.md")):
        print(f"{name}:\n\n{other.render(name)}\n")


@app.command()
def compare(folder: RunFolder) -> None:
    """List the figures of another run that are outside the committed spread. The exit code is 1 if there are any."""
    committed = read_runs(MEASURED)
    others = read_runs(folder)
    both = sorted(committed.keys() & others.keys())
    for name in sorted(committed.keys() ^ others.keys()):
        print(f"{name}: not compared, because only one folder has it")
    lines = [f"{name}: {line}" for name in both for line in disagreements(committed[name], others[name])]
    total = sum(len(committed[name].figures) for name in both)
    print(*lines, f"{len(lines)} of {total} figures disagree.", sep="\n")
    sys.exit(1 if lines or not both else 0)


@app.command()
def pool(folder: RunFolder) -> None:
    """Add another run's rounds to the committed ones, so that each spread covers both runs, and rewrite the tables."""
    committed = read_runs(MEASURED)
    others = read_runs(folder)
    missing = sorted(others.keys() - committed.keys())
    if missing:
        sys.exit(f"There is no committed run of {', '.join(missing)} to add to. Run `make bench` first.")
    for name, other in others.items():
        add_rounds(committed[name], other)
    for name in others:
        committed[name].write(MEASURED / f"{name}.json")
    tables()


if __name__ == "__main__":
    app()
