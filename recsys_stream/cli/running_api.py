"""Lets the API that `up` runs answer a command's read.

The API has the model and the catalogue in memory. A command that loads them itself takes seconds, and longer the larger
the catalogue is. Both give the same reply.
"""

from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

from recsys_stream.settings import System

_PATIENCE_SECONDS = 3.0
"""A judgement: about as long as a command takes to load the model itself."""


def ask_running_api(system: System, path: str, parameters: Mapping[str, Any]) -> bytes | None:
    """The API's reply, or None if the command must answer itself, which also words any refusal in its own terms.

    That is so where `up` does not run this system, and where it has API keys, which are not kept on disk.
    """
    from http.client import OK, HTTPConnection, HTTPException

    from recsys_stream.local.run_file import find_running_system

    with suppress(OSError, HTTPException, UnicodeEncodeError):
        running = find_running_system(system.data_dir)
        if running is None or running.system != system or running.has_keys:
            return None
        given = {name: value for name, value in parameters.items() if value is not None}
        with closing(HTTPConnection(urlsplit(running.url).netloc, timeout=_PATIENCE_SECONDS)) as connection:
            connection.request("GET", f"{path}?{urlencode(given, doseq=True)}")
            response = connection.getresponse()
            if response.status == OK:
                return response.read()
    return None
