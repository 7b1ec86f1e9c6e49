from pathlib import Path

import pandas as pd
import pytest

from recsys_stream.datasets import FileOptions, is_catalogue, read_catalogue, read_items
from recsys_stream.errors import InputError
from recsys_stream.schema.item import Item

ITEMS = [Item("007", 'The "Café", Again', ("Crime", "Drama")), Item("8", "Up", ())]


@pytest.mark.parametrize(
    "content",
    [
        'movieId,title,genres\n007,"The ""Café"", Again",Crime|Drama\n8,Up,(no genres listed)\n',
        '007::The "Café", Again::Crime|Drama\n8::Up::(no genres listed)\n',
        '\ufeffOur range\r\n\r\nSKU;Name;Category\r\n007;"The ""Café"", Again";Crime | Drama\r\n8;Up;|\r\n;;\r\n',
        '{"item": "007", "title": "The \\"Café\\", Again", "categories": ["Crime", "Drama"]}\n'
        '{"item": 8, "title": "Up", "categories": []}\n',
        '[{"id": "007", "name": "The \\"Café\\", Again", "tags": "Crime|Drama"},\n {"id": 8, "name":"Up", "tags": []}]',
    ],
    ids=["csv", "double colon", "spreadsheet", "json lines", "json array"],
)
def test_every_way_of_saving_gives_the_same_items(tmp_path, content):
    path = tmp_path / "items"
    path.write_bytes(content.encode())
    assert is_catalogue(path)
    assert read_items(path) == ITEMS


def test_event_files_are_not_catalogues():
    assert not any(is_catalogue(path) for path in (Path(__file__).parent / "files").iterdir())
    assert not is_catalogue(pd.DataFrame({"user": ["u"], "item": ["i"], "title": ["Up"]}))


def test_a_later_row_updates_only_the_fields_that_it_has():
    frame = pd.DataFrame({"item": [1, 1], "title": ["Up", None], "genres": [["a|b"], None], "hidden": [False, True]})
    assert read_items(frame) == [Item("1", "Up", ("a|b",), None, True)]


def test_a_bad_row_is_named_or_counted(tmp_path):
    path = tmp_path / "items.csv"
    path.write_text("item,hidden\na,no\n\nb,perhaps\n,yes\n")
    with pytest.raises(InputError, match=r"line 4: hidden 'perhaps' is not true or false. Correct the 2 bad rows"):
        read_items(path)
    catalogue = read_catalogue(path, FileOptions(skip_bad_rows=True))
    assert (catalogue.items, catalogue.skipped) == ([Item("a", hidden=False)], {"bad item": 2})


@pytest.mark.parametrize(
    ("name", "count"), [("ml-latest-small/movies.csv", 9742), ("movietweetings-100k/movies.dat", 10506)]
)
def test_real_catalogues_are_recognised_and_read(real_data, name, count):
    assert is_catalogue(real_data / name)
    assert len(read_items(real_data / name)) == count


def test_a_row_that_the_log_would_refuse_is_a_bad_row():
    with pytest.raises(InputError, match=r"row 2: .*the limit is 65,536"):
        read_items(pd.DataFrame({"item": ["a", "b"], "description": ["short", "long" * 20_000]}))
