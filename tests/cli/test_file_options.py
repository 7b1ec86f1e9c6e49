import subprocess
import sys

import typer
from typer.testing import CliRunner

from recsys_stream.cli.file_options import with_file_options
from recsys_stream.datasets import DateOrder, FileOptions


def test_flags_and_environment_variables_fill_the_options():
    app = typer.Typer()
    received = []

    @app.command()
    @with_file_options
    def read(file: str, options: FileOptions, k: int = 1):
        received.append((file, options, k))

    arguments = ["f.csv", "--k", "3", "--type", "view", "--date-order", "day-first", "--skip-bad-rows"]
    CliRunner().invoke(app, arguments, env={"RECSYS_USER_COLUMN": "who"}, catch_exceptions=False)
    expected = FileOptions(user_column="who", event_type="view", date_order=DateOrder.DAY_FIRST, skip_bad_rows=True)
    assert received == [("f.csv", expected, 3)]


def test_the_options_load_nothing_heavy():
    code = "import sys, recsys_stream.cli.file_options; print({'numpy', 'duckdb', 'numba'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
