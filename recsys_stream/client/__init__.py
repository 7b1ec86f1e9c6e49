"""Publishing events and reading lists from a service, with or without asyncio.

    with Client(url="http://127.0.0.1:8000", redis="redis://127.0.0.1:6379") as client:
        client.publish({"user": "u1", "item": "i9", "rating": 4.5}, wait=True)
        for entry in client.recommend("u1")["items"]:
            print(entry["item"], entry["score"])

Each transport's library loads only when it is used. NumPy, Numba and Faust never do.
"""

from recsys_stream.client.blocking import Client
from recsys_stream.client.nonblocking import AsyncClient

__all__ = ["AsyncClient", "Client"]
