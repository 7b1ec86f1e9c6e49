import uuid

import numpy as np
import pytest
from msgspec import to_builtins

from recsys_stream import Recommender
from recsys_stream.jobs.imports.bulk_load import load_events
from recsys_stream.jobs.recovery.restore import restore
from recsys_stream.jobs.schedule import why_due
from recsys_stream.params.variants import Variant
from recsys_stream.schema.query import Query
from recsys_stream.serving.reader import Reader
from recsys_stream.storage.log.log import ITEMS
from recsys_stream.worker.worker import Worker
from tests.harness import Rig, ids
from tests.shop import command, describe, get, listening, new_system, post
from tests.test_cold_start import EVENTS, FILMS, GENRE, likes, of_genre, profile, profiles

FIXED = {"ranking": {"learn": False}}


def share(reply, genre):
    return np.mean([GENRE.get(item) == genre for item in ids(reply)])


def rig_with_events(system, overrides=FIXED):
    rig = Rig(system, variants=(Variant(overrides=overrides),))
    load_events(rig.store, EVENTS)
    return rig


def test_a_catalogue_after_the_events_makes_a_retrain_due_and_then_places_items_at_once(system):
    rig = rig_with_events(system)
    rig.retrain()
    assert why_due(rig.store, 3600) is None
    describe(rig, to_builtins(FILMS))
    assert why_due(rig.store, 3600) == "the catalogue has grown"
    rig.retrain()
    rig.feed([{"item": "new", "title": "Stagecoach to Nowhere", "categories": ["Western"]}], topic=ITEMS)
    assert why_due(rig.store, 3600) is None
    rig.feed(likes("cowboy", of_genre("Western")[:8]) + likes("ghoul", of_genre("Horror")[:8]))
    assert "new" in ids(rig.read("cowboy", 100))
    assert "new" not in ids(rig.read("ghoul", 100))
    with listening(rig) as http:
        post(http, "/v1/items", {"item": "newer", "categories": ["Horror"]})
        assert share(get(http, "/v1/similar", item="newer"), "Horror") >= 0.8
        cowboy, ghoul = (get(http, "/v1/predictions", user=user, item="newer") for user in ("cowboy", "ghoul"))
        assert cowboy["rating"] < ghoul["rating"]


def test_importing_a_catalogue_or_users_retrains(system, tmp_path, capsys):
    rig = rig_with_events(system)
    rig.retrain()
    films = [f'{film.item},"{film.title}",{film.categories[0]}' for film in FILMS]
    (tmp_path / "movies.csv").write_text("\n".join(["movieId,title,genres", *films, "new,,Crime"]))
    users = [f"{event['user']},{event['attributes']['club']},31,007" for event in profiles()]
    (tmp_path / "users.csv").write_text("\n".join(["id,club,age,zip", *users, "ann,Crime,31,007"]))
    with listening(rig) as http:
        command(system, "import", tmp_path / "movies.csv")
        assert share(get(http, "/v1/similar", item="new"), "Crime") >= 0.8
        command(system, "import", tmp_path / "users.csv", "--users")
        assert get(http, "/v1/history", user="ann")["attributes"] == {"age": 31, "club": "Crime", "zip": "007"}
        assert share(rig.read("ann", 50), "Crime") > share(rig.read("stranger", 50), "Crime")
    assert capsys.readouterr().out.count("Trained model") == 2


def test_items_that_are_only_in_the_catalogue_move_no_score(system, redis_url, tmp_path):
    rigs = rig_with_events(system), rig_with_events(new_system(redis_url, tmp_path / uuid.uuid4().hex))
    describe(rigs[1], [{"item": f"a{n}", "title": f"{n}"} for n in range(2000)])
    for rig in rigs:
        rig.retrain()
    for user in EVENTS.user_ids[:5]:
        without, with_them = ([entry["score"] for entry in rig.read(user)["items"]] for rig in rigs)
        assert without == pytest.approx(with_them, abs=2e-3)


def test_a_profile_makes_a_personal_list_survives_a_restore_and_goes_with_an_erasure(system):
    rig = rig_with_events(system)
    rig.feed(list(profiles()))
    rig.retrain()
    rig.feed([profile("ann", club="Western") | {"timestamp": 20}, profile("ann", club="Crime") | {"timestamp": 10}])
    listed = rig.read("ann", 20)
    assert listed["source"] == "personal"
    assert share(listed, "Western") >= share(rig.read("stranger", 20), "Western") + 0.2
    assert len(rig.read("ann", 1000)["items"]) == len(rig.read("stranger", 1000)["items"])
    rig.retrain()
    listed = rig.read("ann", 20)
    restore(system, rig.store)
    rig.worker = Worker(system)
    rig.settle()
    assert rig.read("ann", 20) == listed
    with listening(rig) as http:
        assert get(http, "/v1/history", user="ann") == {"user": "ann", "events": [], "attributes": {"club": "Western"}}
        assert http.post("/v1/events", json={"user": "ann", "type": "profile"}).status_code == 422
        post(http, "/v1/events", profile("ann", club="Horror") | {"timestamp": rig.store.clock() + 3600})
        assert get(http, "/v1/history", user="ann")["attributes"] == {"club": "Horror"}
        assert http.delete("/v1/users", params={"user": "ann", "wait": True}).status_code == 200
        assert get(http, "/v1/history", user="ann") == {"user": "ann", "events": []}
    assert rig.read("ann")["source"] == "trending"
    assert not rig.store.redis.exists(rig.store.keys.history + "ann")


def test_profiles_alone_do_not_call_for_a_first_model(system):
    rig = Rig(system)
    rig.feed([profile(f"u{n}", age=n) for n in range(200)])
    assert why_due(rig.store, 3600) is None
    assert rig.read("u1")["items"] == []


@pytest.mark.parametrize(
    "overrides",
    [
        {"rank_by": "rating", "rating": {"regularisation": 3, "biases": False}},
        {"rank_by": "rating", "rating": {"regularisation": 3}},
        {"rank_by": "rating"},
        {"rank_by": "taste"},
        {"rank_by": "item-knn", "neighbours": {"similarity": "jaccard", "kept": 30}},
    ],
    ids=["plain", "biased", "self-tuning", "implicit", "item-knn"],
)
def test_each_model_is_served_with_lists_predictions_and_explanations(system, overrides):
    rig = rig_with_events(system, overrides)
    events = likes("ann", of_genre("Western")[:20])
    events += [event | {"rating": 1} for event in likes("ann", of_genre("Horror")[:20])]
    assert rig.retrain()[0].result == "published"
    rig.feed(events)
    twin = Recommender(Variant(overrides=overrides).params).fit(EVENTS)
    reader = Reader(system)
    reply = rig.read("ann")
    twin.update(events)
    assert ids(reply) == [entry.item for entry in twin.recommend("ann")]
    assert share(reply, "Western") >= 0.3
    assert share(reply, "Horror") == 0
    asked = of_genre("Western")[20:40] + of_genre("Horror")[20:40]
    ratings = [reader.predict("ann", item) for item in asked]
    assert ratings == pytest.approx(twin.predict(["ann"] * 40, asked), abs=1e-3)
    assert np.mean(ratings[:20]) > np.mean(ratings[20:]) + 0.3
    for entry in reader.explain("ann", Query(3), reader.read_continued("ann", Query(3))).items:
        assert entry.because
        assert abs(entry.parts.get("combination", 0)) + abs(entry.parts["remainder"]) < 1e-3
