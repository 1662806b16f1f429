"""The parts that come from tests/bench/run."""

from collections.abc import Sequence
from functools import partial

from cases.case import Result
from harness import charts, disks, records
from harness.charts import number
from manual.page import Part, Sources, paragraphs, table

SLOWER = 1.03  # less than this is within the noise of most cases
TIME_RATIOS = ("x no shim", "x eic 16")
PROGRAM_NAMES = {
    "tar": "tar -tf", "bsdtar-zip": "bsdtar -tf on a zip", "tac": "tac",
    "sqlite-backward": "SQLite, backward scan", "pg_restore": "pg_restore, last table",
    "h5py": "h5py, one column", "netcdf4": "netCDF4, one variable",
    "records-read": "record headers, read", "records-stdio": "record headers, stdio",
    "dd": "dd bs=8k", "dd-loop": "a loop of dd", "analyze": "PostgreSQL, ANALYZE",
    "toast": "PostgreSQL, TOASTed values"}


def results(sources: Sources, *prefixes: str) -> list[Result]:
    return [result for result in records.read(sources.results / "bench.csv", Result)
            if result.case.startswith(prefixes or "")]


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3f}"


def marked(text: str, result: Result) -> str:
    return text if result.held else f"**{text}**"


def listing(found: Sequence[Result]) -> str:
    """A row for each case. Columns that no case fills are left out."""
    columns = {
        "Case": [f"`{result.case}`" for result in found],
        "Result": [marked(f"{figure(result.value)} {result.unit}".replace(" x ", "× "), result)
                   for result in found],
        "Quartiles (runs)": [f"{figure(result.low)}–{figure(result.high)} ({result.runs})"
                             for result in found],
        "Bar": [result.bar.replace("<=", "≤").replace(">=", "≥") for result in found],
        "With shim, ms": [number(result.shim_ms) if result.shim_ms else "" for result in found],
        "Reference, ms": [number(result.reference_ms) if result.reference_ms else ""
                          for result in found],
        "Bytes (bar)": [f"{result.bytes_ratio:.2f}×"
                        + (f" ({result.most_bytes:g})" if result.most_bytes else "")
                        if result.bytes_ratio else "" for result in found]}
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    return table(list(filled), zip(*filled.values()))


def group(prefixes: Sequence[str], sources: Sources) -> str:
    return listing(results(sources, *prefixes))


def machine(sources: Sources) -> str:
    facts = records.read(sources.results / "machine.csv", records.Fact)
    return table(["Part", "As measured"], [(fact.name, fact.value) for fact in facts])


def models(_sources: Sources) -> str:
    return table(["Modelled disk", "Timing"], disks.MODELS.items())


def draw_programs(sources: Sources, found: Sequence[Result]) -> str:
    names = PROGRAM_NAMES | {"index-scan": "PostgreSQL, index scan",
                             "seq-scan": "PostgreSQL, sequential scan"}
    ranked = sorted(found, key=lambda result: -result.value)
    page, [[axes]] = charts.grid(1, 1, (7.5, 1.1 + 0.25 * len(ranked)))
    drawn = axes.barh([names[result.case.split("/")[-1]] for result in ranked],
                      [1 / result.value for result in ranked], color=charts.ORANGE)
    axes.bar_label(drawn, [f"{1 / result.value:.1f}×" for result in ranked], padding=3)
    axes.axvline(1, color=charts.GREY, linewidth=1, linestyle="--")
    axes.margins(x=0.1, y=0.02)
    axes.set_xlabel("times as fast as with no shim (dashed: no gain)")
    charts.save(page, sources.results / "programs.svg",
                f"Unmodified programs reading cold data\non {disks.describe('cloud')}")
    return sources.image("programs.svg", "Speed-up of each program on the modelled cloud disk")


def programs(sources: Sources) -> str:
    found = {result.case: result for result in results(sources, "program/")}
    if not found:
        return ""

    def cell(disk: str, name: str) -> str:
        if not (result := found.get(f"program/{disk}/{name}")):
            return ""
        return (marked(f"{result.value:.3f}", result)
                + f" ±{(result.high - result.low) / 2:.3f}" * (result.runs > 1)
                + f" ({result.bytes_ratio:.1f}×)" * bool(result.bytes_ratio))

    def on_cloud(name: str) -> list[str]:
        result = found.get(f"program/cloud/{name}")
        return [number(result.plain_ms or 0), f"{result.most:.3g}"] if result else ["", ""]

    places = [*disks.MODELS, disks.LOCAL]
    charted = results(sources, "program/cloud/") + [
        result for result in results(sources, "postgres/cloud/")
        if result.case.endswith(("/index-scan", "/seq-scan"))]
    return paragraphs(
        draw_programs(sources, charted) if charted else "",
        table(["Program", "No shim on cloud, ms", "Bar on cloud", *places],
              ([f"`{name}`", *on_cloud(name), *(cell(disk, name) for disk in places)]
               for name in PROGRAM_NAMES)))


def losses(sources: Sources) -> str:
    found = results(sources)
    lost = [result for result in found
            if not result.held or (result.unit in TIME_RATIOS and result.value > SLOWER)]
    summary = f"{sum(result.held for result in found)} of {len(found)} benchmarks meet their bars."
    return paragraphs(summary, listing(lost)) if found else ""


PARTS: dict[str, Part] = {
    "machine": machine, "models": models, "programs": programs, "losses": losses,
    **{name: partial(group, prefixes) for name, prefixes in {
        "files": ["file/"], "postgres": ["postgres/"], "postgres18": ["postgres18/"],
        "pgbench": ["pgbench/"], "load": ["load/", "fs/"], "footprint": ["footprint/"]}.items()}}
