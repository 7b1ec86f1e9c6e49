"""The wheel, as a user gets it."""

import ast
import os
import re
import subprocess
import sys
from importlib.metadata import Distribution, packages_distributions
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Built from the source archive, so that a file which either lacks is missed."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder], cwd=CHECKOUT, check=True)
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
    install = ["install", *offline, "--target", folder / "site", *folder.glob("*.tar.gz")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return folder / "site"


def files_in(root):
    paths = (root / "recsys_stream").rglob("*")
    return {str(path.relative_to(root)) for path in paths if path.is_file() and "__pycache__" not in path.parts}


def test_it_holds_every_file_of_the_package_and_nothing_else(installed):
    assert files_in(installed) == files_in(CHECKOUT)
    assert {".lua", ".js", ".css", ".html", ".typed"} <= {Path(name).suffix for name in files_in(installed)}
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == {"bin", "recsys_stream"}


def test_each_vendored_library_comes_with_its_licence_and_its_version(installed):
    folders = list(installed.rglob("vendor"))
    assert len(folders) == 2
    for folder in folders:
        assert (folder / "LICENSE").is_file()
        assert re.match(r"# .+ \d+\.\d+\.\d+\n", (folder / "README.md").read_text())


def test_it_runs_outside_the_checkout(installed, tmp_path):
    def run(*arguments):
        env = os.environ | {"PYTHONPATH": str(installed)}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=env, text=True)

    assert "demo" in run(installed / "bin" / "recsys-stream", "--help")
    assert Path(run("-c", "import recsys_stream.api.app as app; print(app.__file__)")).is_relative_to(installed)


def test_every_import_is_a_declared_dependency(installed):
    def plain(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    requirements = Distribution.at(next(installed.glob("*.dist-info"))).requires
    declared = {plain(line) for line in requirements if not re.search("extra == '(dev|peers)'", line)}
    nodes = [node for file in installed.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    foreign = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"recsys_stream"}
    providers = packages_distributions()
    assert {name for name in foreign if not declared & set(map(plain, providers.get(name, [name])))} == set()
