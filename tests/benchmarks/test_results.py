"""The benchmarks' JSON files, and the tables that are made from them."""

import pytest

from benchmarks import results
from benchmarks.report import Tables, add_rounds, disagreements, pages
from benchmarks.results import MEASURED, Results, read_runs

PAGE = "Before.\n<!-- table: reads -->\nstale\n<!-- end of table -->\nAfter.\n"


@pytest.fixture
def run_of(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_OUTPUT", str(tmp_path))

    def run_of(rounds, score=0.5):
        with Results("reads") as recorded:
            recorded.record("http", rounds, "ms")
            recorded.record_score("recall", score)
        return read_runs(tmp_path)["reads"]

    return run_of


@pytest.mark.parametrize("page", pages(), ids=lambda page: page.name)
def test_the_tables_are_current(page):
    written = page.read_text()
    assert written == Tables(read_runs(MEASURED)).fill(written), "run: python -m benchmarks.report tables"


def test_a_table_shows_the_median_and_its_spread_or_that_nothing_was_measured(run_of, tmp_path):
    (tmp_path / "reads.md").write_text('| {{ figure("reads", "http") }} |\n')
    measured = Tables({"reads": run_of([12.0, 12.1, 11.9])}, tmp_path)
    assert measured.fill(PAGE) == PAGE.replace("stale", "\n| 12.0 ms (10.0 to 14.4) |\n")
    assert Tables({}, tmp_path).fill(PAGE) == PAGE.replace("stale", "\n| not measured |\n")
    with pytest.raises(LookupError, match="no figure 'htpp'"):
        measured.figure("reads", "htpp")


def test_a_second_run_disagrees_only_outside_the_stated_spread(run_of):
    first = run_of([12.0, 12.1, 11.9])
    assert disagreements(first, run_of([14.0])) == []
    assert disagreements(first, run_of([15.0], score=0.503)) == [
        "http: stated 12.0 ms (10.0 to 14.4), but then 15.0 ms",
        "recall: stated 0.500, but then 0.503",
    ]


def test_pooling_widens_the_spread_to_both_runs(run_of):
    first = run_of([12.0, 12.1, 11.9])
    second = run_of([20.0, 20.1, 19.9])
    add_rounds(first, second)
    low, high = first.figures["http"].spread
    assert low <= 11.9 < first.figures["http"].value < 20.1 <= high


def test_a_quick_run_is_never_written_as_a_measurement(run_of, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "QUICK", True)
    monkeypatch.setattr(results, "MEASURED", tmp_path)
    with pytest.raises(ValueError, match="not a measurement"):
        run_of([1.0])
