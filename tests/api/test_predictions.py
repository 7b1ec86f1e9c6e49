"""A prediction is for now, or for a given time, in every interface."""

import json
import time
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from recsys_stream import Recommender
from recsys_stream.client import Client
from tests.harness import messages
from tests.shop import command, films, get, listening, trained_rig

YEAR = 365 * 86_400


def test_a_sitting_of_low_ratings_lowers_the_prediction_for_now_alike_everywhere(system, capsys):
    rig = trained_rig(system)
    (events, items) = films()
    user = events.user_ids[0]
    item = items[0].item
    # A minute ahead, so that the sitting is as near to "now" at the end of the test as at its start.
    moment = int(time.time()) + 60
    sitting = [{"user": user, "item": other.item, "rating": 1, "timestamp": moment} for other in items[1:9]]
    rig.feed(sitting)
    twin = Recommender().fit(messages(events))
    twin.update(sitting)

    def everywhere(timestamp):
        given = {} if timestamp is None else {"timestamp": timestamp}
        capsys.readouterr()
        command(system, "predict", user, item, "--json", *(f"--timestamp={value}" for value in given.values()))
        return [
            json.loads(capsys.readouterr().out)["rating"],
            get(http, "/v1/predictions", user=user, item=item, **given)["rating"],
            client.predict(user, item, **given)["rating"],
            twin.predict([user], [item], list(given.values()) or None)[0],
        ]

    with listening(rig) as http, Client(str(http.base_url)) as client:
        default = everywhere(None)
        then = everywhere(moment)
        later = everywhere(datetime.fromtimestamp(moment + YEAR, UTC).isoformat())
        refused = http.get("/v1/predictions", params={"user": user, "item": item, "timestamp": "soon"})
    assert then == pytest.approx([then[0]] * 4, abs=0.01)
    assert later == pytest.approx([later[0]] * 4, abs=0.01)
    assert then[0] < later[0] - 0.2
    assert max(default) < (then[0] + later[0]) / 2
    assert refused.status_code == 422
    assert "timestamp 'soon'" in refused.json()["error"]


def test_now_years_after_the_last_rating_is_as_accurate_as_no_time(real_data):
    ratings = pd.read_csv(real_data / "ml-latest-small/ratings.csv", names=["user", "item", "rating", "time"], header=0)
    ratings = ratings[ratings.user <= 200]
    place = np.arange(len(ratings)) % 5
    validation = ratings[place == 3]
    recommender = Recommender().fit(ratings[place < 3])
    users, owners = np.unique(validation.user.astype(str), return_inverse=True)
    data = recommender._system.interactions_of(list(users))
    items = recommender._system.items.number(validation.item.astype(str))
    untimed = recommender._system.ranker.predict(data, owners.astype(np.int32), items, None, recommender.scale)
    now = recommender.predict(validation.user, validation.item)
    assert np.linalg.norm(now - validation.rating) < 1.002 * np.linalg.norm(untimed - validation.rating)
