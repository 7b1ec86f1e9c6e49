"""Reading and writing the settings file, and parsing settings that are typed."""

import msgspec
import pytest

from recsys_stream import Params
from recsys_stream.errors import InputError
from recsys_stream.settings import parse_duration, read_params, read_variants, write_params


def test_written_parameters_read_back_and_name_only_what_differs(tmp_path):
    params = msgspec.convert({"taste": {"factors": 8}, "rating": {"regularisation": 2}}, Params)
    write_params(params, tmp_path / "settings.toml")
    assert read_params(tmp_path / "settings.toml") == params
    assert "alpha" not in (tmp_path / "settings.toml").read_text()


def test_a_variant_adds_to_the_shared_parameters(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_text("taste.factors = 8\n[variants.a]\n[variants.b]\nshare = 3\ntaste.alpha = 9")
    found = [(v.name, v.share, v.params.taste.factors, v.params.taste.alpha) for v in read_variants(path)]
    assert found == [("a", 1, 8, Params().taste.alpha), ("b", 3, 8, 9)]


@pytest.mark.parametrize(
    ("text", "cause"), [("taste.factor = 8", "factor"), ("seed = ", "Invalid"), ('[variants."a b"]', "name")]
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, cause):
    path = tmp_path / "settings.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=rf"settings\.toml.*{cause}"):
        read_variants(path)


def test_lengths_of_time():
    assert [parse_duration(text) for text in ("90", "90s", "1.5m", "1H", "1d")] == [90, 90, 90, 3600, 86400]
    with pytest.raises(InputError):
        parse_duration("0")
