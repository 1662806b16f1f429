"""Tomas Vondra's bitmap scan datasets, which the demo, the benchmarks and a study all use."""

ROW_BYTES = 430  # with the index, at fillfactor 25
DISTINCT = {"uniform": 10000, "cyclic": 100, "linear": 10000}


def vondra(layout: str, rows: int) -> str:
    value = {"uniform": "floor(10000 * random())",
             "cyclic": "i % 10000 / 100",
             "linear": f"i::bigint * 10000 / {rows}"}[layout]
    return (f"CREATE TABLE {layout} (a bigint, b bigint, c text) WITH (fillfactor = 25); "
            f"INSERT INTO {layout} SELECT {value}, i, md5(i::text) "
            f"FROM generate_series(0, {rows - 1}) i; CREATE INDEX {layout}_a ON {layout} (a)")


def between(layout: str, matches: int) -> str:
    """A condition on that many values from the middle of the range."""
    low = (DISTINCT[layout] - matches) // 2
    return f"a BETWEEN {low} AND {low + matches - 1}"


def range_sum(layout: str, matches: int) -> str:
    return f"SELECT count(*), sum(b) FROM {layout} WHERE {between(layout, matches)}"
