import csv

import duckdb
import pytest

from recsys_stream.errors import InputError
from tests.harness import ids
from tests.shop import HOSTILE, command, describe, films, small_rig, trained_rig


def parquet_rows(path):
    return duckdb.read_parquet(str(path)).fetchall()


def csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_every_list_is_exported_with_the_rules_applied(system, tmp_path):
    rig = trained_rig(system)
    (events, items) = films()
    describe(rig, [{"item": item.item, "hidden": True} for item in items[::5]])
    command(system, "export", tmp_path / "lists.parquet", "-k", 5, "--exclude", items[1].item)
    rows = parquet_rows(tmp_path / "lists.parquet")
    lists = {user: ids(rig.read(user, 5, exclude=[items[1].item])) for user in events.user_ids}
    assert sorted(row[:3] for row in rows) == sorted((u, n + 1, lists[u][n]) for u in lists for n in range(5))
    assert {(row[2], row[3]) for row in rows} <= {(item.item, item.title) for item in items}
    command(system, "export", tmp_path / "long.csv", "-k", 150)
    assert len(csv_rows(tmp_path / "long.csv")) == 1 + 150 * len(lists)


def test_text_stays_text(system, tmp_path):
    rig = small_rig(system)
    texts = [*HOSTILE, "-1", "+A1", "@SUM(A1)", "\t=1", " =1", "'quoted", "a;=1"]
    rig.feed([{"user": text, "item": "A", "rating": 5} for text in texts])
    describe(rig, [{"item": "C", "title": "=1+1"}])
    for name in ("lists.csv", "lists.parquet"):
        command(system, "export", tmp_path / name, "-k", 1)
    header, *rows = csv_rows(tmp_path / "lists.csv")
    assert header == ["user", "rank", "item", "title", "score", "model", "variant"]
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]
    assert sorted(row[0].removeprefix("'") for row in rows) == sorted([*texts, "u"])
    assert {tuple(row[1:5]) for row in rows} == {("1", "C", "'=1+1", "5.0")}
    exact = sorted(row[:5] for row in parquet_rows(tmp_path / "lists.parquet"))
    assert exact == sorted((user, 1, "C", "=1+1", 5) for user in [*texts, "u"])


def test_an_empty_system_exports_an_empty_table(rig, tmp_path):
    command(rig.system, "export", tmp_path / "lists.parquet")
    assert parquet_rows(tmp_path / "lists.parquet") == []


@pytest.mark.parametrize(("name", "message"), [("lists.xlsx", "must end in"), ("missing/lists.csv", "cannot write")])
def test_a_bad_file_name_is_refused(rig, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        command(rig.system, "export", tmp_path / name)
