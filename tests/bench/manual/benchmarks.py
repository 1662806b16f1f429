"""The parts that come from tests/bench/run."""

from collections.abc import Sequence

from cases import jobs, overview, pgbench, restart, scout, vector, verdict
from cases.case import Result
from harness import charts, disks, records
from manual.page import Part, Sources, paragraphs, table

SLOWER = 1.03  # less than this is within the noise of most cases
TIME_RATIOS = ("x no shim", "x eic 16", "x scout off")
PROGRAM_NAMES = {
    "tar": "tar -tf", "bsdtar-zip": "bsdtar -tf on a zip", "tac": "tac",
    "sqlite-backward": "SQLite, backward scan", "pg_restore": "pg_restore, last table",
    "h5py": "h5py, one column", "netcdf4": "netCDF4, one variable",
    "records-read": "record headers, read", "records-stdio": "record headers, stdio",
    "dd": "dd bs=8k", "dd-loop": "a loop of dd", "analyze": "PostgreSQL, ANALYZE",
    "toast": "PostgreSQL, TOASTed values"}
TREE_NAMES = {
    "aged-index": "PostgreSQL, aged index", "key-list": "PostgreSQL, list of 300 keys",
    "sqlite-scan": "SQLite, scattered table", "sqlite-check": "SQLite, quick_check"}

HEADLINES = {
    "file/cloud/every-third": "Every third block", "file/cloud/stride-50": "Every 50th block",
    "file/cloud/backward": "Backward", "file/cloud/random-tenth": "A random tenth",
    "postgres/cloud/index-scan": "Index scan", "postgres/local/index-scan": "Index scan",
    "postgres/cloud/bitmap-thin": "Thin bitmap scan",
    "postgres/cloud/bitmap-dense": "Dense bitmap scan",
    "postgres/cloud/index-in-shared-buffers": "Index in shared buffers",
    "postgres18/cloud/worker/index-scan": "Index scan, 18",
    "postgres18/cloud/worker/bitmap-thin": "Thin bitmap scan, 18",
    "tree/cloud/aged-index": "Aged index, index-only", "tree/cloud/key-list": "List of 300 keys",
    "tree/cloud/short-key-list": "List of 10 keys", "tree/cloud/sqlite-scan": "SQLite scan",
    "tree/cloud/sqlite-check": "SQLite `quick_check`",
    "tree/cached/sqlite-lookups": "Cached SQLite lookups",
    "load/capped/crowd-of-8": "Eight readers", "file/cached/scattered": "Cached `pread`",
    "pgbench/os-cache/select-only": "Cached pgbench", "footprint/start-up": "Starting a process",
    "footprint/memory": "Memory"}


def results(sources: Sources, *prefixes: str) -> list[Result]:
    return [result for result in records.read(sources.results / "bench.csv", Result)
            if result.case.startswith(prefixes or "")]


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value in range(2, 100) else f"{value:.3f}"


def marked(text: str, result: Result) -> str:
    return text if result.held else f"**{text}**"


def outcome(result: Result) -> str:
    return marked(f"{figure(result.value)} {result.unit}".replace(" x ", "× "), result)


def bar_of(result: Result) -> str:
    return result.bar.replace("<= ", "≤").replace(">= ", "≥")


def bytes_read(result: Result) -> str:
    return f"{result.bytes_ratio:.1f}×" if result.bytes_ratio else ""


def headlines(sources: Sources) -> str:
    found = {result.case: result for result in results(sources)}
    return table(["Work", "Case", "With the shim", "Bytes"],
                 ([work, f"`{case}`", outcome(found[case]), bytes_read(found[case])]
                  for case, work in HEADLINES.items() if case in found))


def machine(sources: Sources) -> str:
    facts = records.read(sources.results / "machine.csv", records.Fact)
    return "; ".join(fact.value for fact in facts) + "." if facts else ""


def models(_sources: Sources) -> str:
    return table(["Modelled disk", "Timing"], disks.MODELS.items())


def draw_programs(sources: Sources, found: Sequence[Result]) -> str:
    names = PROGRAM_NAMES | TREE_NAMES | {"index-scan": "PostgreSQL, index scan",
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
        result = found.get(f"program/{disk}/{name}")
        return marked(f"{result.value:.3f}", result) if result else ""

    places = [*disks.MODELS, disks.LOCAL]
    charted = results(sources, "program/cloud/") + [
        result for result in results(sources, "postgres/cloud/", "tree/cloud/")
        if result.case.split("/")[-1] in ("index-scan", "seq-scan", *TREE_NAMES)]
    return paragraphs(
        draw_programs(sources, charted) if charted else "",
        table(["Program", *places], ([f"`{name}`", *(cell(disk, name) for disk in places)]
                                     for name in PROGRAM_NAMES)))


def server(sources: Sources) -> str:
    found = results(sources, "server/")
    return table(["Disk and figure", "Without, ms", "With it, ms", "Ratio"],
                 ([f"`{result.case.removeprefix('server/')}`", f"{result.reference_ms:.2f}",
                   f"{result.shim_ms:.2f}", outcome(result)] for result in found))


def deployed(sources: Sources) -> str:
    return table(["Case", "With the shim", "Bytes"],
                 ([f"`{result.case}`", outcome(result), bytes_read(result)]
                  for result in results(sources, "deployed/", "sysbench/")))


def scouts(sources: Sources) -> str:
    return table(["Work", "Scout off, ms", "On, ms", "Ratio", "Bytes"],
                 ([scout.TITLES[result.case.removeprefix("scout/")], f"{result.reference_ms:.1f}",
                   f"{result.shim_ms:.1f}", marked(f"{result.value:.2f}", result), bytes_read(result)]
                  for result in results(sources, "scout/")))


def whole_jobs(sources: Sources) -> str:
    found = {result.case: result for result in results(sources, "jobs/")}
    sides = jobs.DEFAULT, jobs.SCOUT, jobs.HINDSIGHT

    def cell(result: Result | None) -> str:
        return f"{marked(f'{result.value:.2f}', result)} ({bytes_read(result)})" if result else ""

    return table(["Job", "Without, s", "MiB read", "Default: time (bytes)", "Scout on", "Hindsight"],
                 ([job.title, f"{(plain.plain_ms or 0) / 1000:.1f}", f"{plain.value:.0f}",
                   *(cell(found.get(f"jobs/{name}/{side}")) for side in sides)]
                  for name, job in jobs.JOBS.items()
                  if (plain := found.get(f"jobs/{name}/{jobs.PLAIN}"))))


def draw_restart(sources: Sources, seconds: Sequence[restart.Second]) -> str:
    colours = {restart.PLAIN: charts.GREY, restart.SHIM: charts.ORANGE, restart.PREWARM: charts.BLUE}
    page, [row] = charts.grid(1, len(pgbench.SCRIPTS), (8.5, 3))
    for script, axes in zip(pgbench.SCRIPTS, row):
        for series, colour in colours.items():
            own = [each for each in seconds if (each.script, each.series) == (script, series)]
            axes.plot([each.second for each in own], [each.tps for each in own], label=series,
                      color=colour, linestyle="-" if series == restart.SHIM else "--")
        axes.set(title=script, xlabel="seconds since the restart", xlim=0, ylim=0)
        axes.grid()
    row[0].set_ylabel("transactions a second")
    charts.save(page, sources.results / "restart.svg",
                f"pgbench after a cold restart\non {disks.describe('cloud')}", row[-1])
    return sources.image("restart.svg", "Throughput by the second after a cold restart")


def warming(sources: Sources) -> str:
    seconds = records.read(sources.results / "restart.csv", restart.Second)
    if not seconds:
        return ""
    return paragraphs(
        draw_restart(sources, seconds),
        table([f"Back to 90% ({sources.link('restart.csv', 'table')})", "No shim, s", "With it, s"],
              ([result.case.split("/")[-1], f"{(result.reference_ms or 0) / 1000:.0f}",
                marked(f"{(result.shim_ms or 0) / 1000:.0f}", result)]
               for result in results(sources, "restart/"))),
        table(["Case", "With the shim", "Bytes"],
              ([f"`{result.case}`", outcome(result), bytes_read(result)]
               for result in results(sources, "warm/"))))


def estimates(sources: Sources) -> str:
    def row(each: verdict.Verdict) -> list[str]:
        cells = [f"{ms:,.0f}" if error <= 1 else f"**{ms:,.0f}**"
                 for ms, error in zip((each.savable_ms, each.reported_ms), each.errors())]
        return [f"`{each.work}`", f"{each.plain_ms:,.0f}", f"{each.measured_ms:,.0f}", *cells]

    found = records.read(sources.results / "verdict.csv", verdict.Verdict)
    if not found:
        return ""
    return table([f"Work ({sources.link('verdict.csv', 'table')})", "No shim, ms",
                  "Saved, ms: measured", "at most", "reported"], map(row, found))


def trials(sources: Sources) -> str:
    return table(["Case", "Result", "Bar"],
                 ([f"`{result.case}`", outcome(result), bar_of(result)]
                  for result in results(sources, "trial/")))


def speed_up(result: Result) -> str:
    if result.value > SLOWER:
        return f"{result.value - 1:.0%} slower"
    times = 1 / result.value
    return "no change" if times < SLOWER else f"{times:.{0 if times >= 9.95 else 1 if times >= 1.05 else 2}f}×"


def speed_ups(sources: Sources) -> str:
    found = {result.case: result for result in results(sources, "overview/", "vector/")}
    rows = {f"overview/{{}}/{name}": title for name, (title, _) in overview.WORK.items()}
    rows |= {f"vector/{{}}/{name}": f"pgvector beyond memory: {load.title}"
             for name, load in vector.LOADS.items()}
    return table(["Cold work: times as fast", *(f"`{disk}`" for disk in overview.DISKS)],
                 ([title, *(speed_up(found[case.format(disk)]) for disk in overview.DISKS)]
                  for case, title in rows.items()
                  if all(case.format(disk) in found for disk in overview.DISKS)))


def vector_searches(sources: Sources) -> str:
    def row(result: Result) -> list[str]:
        _, disk, name = result.case.split("/")
        load = vector.LOADS[name]
        return [load.title, f"`{disk}`", f"{(result.plain_ms or 0) / load.searches:,.0f}",
                f"{(result.shim_ms or 0) / load.searches:,.0f}",
                marked(f"{result.value:.2f}", result), f"{result.bytes_ratio or 0:.2f}×"]

    return table(["Searches", "Disk", "Without, ms each", "With it", "Ratio", "Bytes"],
                 map(row, results(sources, "vector/")))


def losses(sources: Sources) -> str:
    found = results(sources)
    if not found:
        return ""
    lost = [result for result in found
            if (not result.held or (result.unit in TIME_RATIOS and result.value > SLOWER))
            and not result.case.startswith("verdict/")]
    return paragraphs(
        f"{sum(result.held for result in found)} of {len(found)} benchmarks meet their bars. "
        f"{sources.link('bench.csv', 'bench.csv')} has them all.",
        table(["Case", "Result", "Bar", "Runs"],
              ([f"`{result.case}`", outcome(result), bar_of(result), result.runs]
               for result in lost)))


PARTS: dict[str, Part] = {"machine": machine, "models": models, "headlines": headlines,
                          "programs": programs, "server": server, "deployed": deployed,
                          "warming": warming, "verdict": estimates, "losses": losses,
                          "overview": speed_ups, "trial": trials, "scout": scouts,
                          "jobs": whole_jobs, "vector": vector_searches}
