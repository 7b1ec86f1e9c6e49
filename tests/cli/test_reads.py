import json

from tests.harness import ids
from tests.shop import command, describe, small_rig


def test_tables_show_titles_as_plain_text(system, capsys):
    describe(small_rig(system), [{"item": "C", "title": "[red]\x1b[2J"}, {"item": "A", "title": "Alpha"}])
    capsys.readouterr()
    command(system, "recommend", "u", "--explain")
    lines = capsys.readouterr().out.splitlines()
    assert lines[2].split() == ["1", "C", "[red]\\x1b[2J", "5.00", "Alpha"]
    assert lines[-1].startswith("The list is short")


def test_similar_and_trending_print_the_http_body(system, capsys):
    small_rig(system)
    for arguments, expected in [(["similar", "A", "-k", 2], ["C", "E"]), (["trending", "--category=x"], ["B", "C"])]:
        capsys.readouterr()
        command(system, *arguments, "--json")
        assert ids(json.loads(capsys.readouterr().out)) == expected
