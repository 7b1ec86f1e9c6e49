import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from recsys_stream.datasets import download_movielens, read_events
from recsys_stream.errors import InputError, ServiceError


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site"
    folder.mkdir()
    with zipfile.ZipFile(folder / "ml-1m.zip", "w") as archive:
        archive.writestr("ml-1m/ratings.dat", "1::1193::5::978300760\n")
    (folder / "ml-25m.zip").write_text("<html>Sign in to the network</html>")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_data_set_is_downloaded_once(site, tmp_path):
    steps = []
    path = download_movielens("ml-1m", tmp_path / "data", lambda *step: steps.append(step), site)
    assert read_events(path).events.item_ids == ["1193"]
    assert steps[-1][1] == steps[-1][2] == (tmp_path / "site" / "ml-1m.zip").stat().st_size
    assert download_movielens("ml-1m", tmp_path / "data", base_url=f"{site}/nothing-here") == path


@pytest.mark.parametrize(("name", "cause"), [("ml-100k", "answered 404"), ("ml-25m", "not a zip archive")])
def test_a_failed_download_leaves_nothing(site, tmp_path, name, cause):
    with pytest.raises(ServiceError, match=cause):
        download_movielens(name, tmp_path / "data", base_url=site)
    assert not list((tmp_path / "data").iterdir())


def test_an_unknown_name_lists_the_known_ones(site, tmp_path):
    with pytest.raises(InputError, match="ml-latest-small"):
        download_movielens("ml-2", tmp_path, base_url=site)
