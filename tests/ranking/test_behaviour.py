"""What users would notice: lists move towards what they like, and away from what they do not."""

from dataclasses import replace

import numpy as np
import pytest

from recsys_stream.model.model import Model
from recsys_stream.params import Params
from recsys_stream.params.ranking import RankingParams
from recsys_stream.ranking.fold_in import FoldInSolver, Heads
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.schema.event import Event, Kind
from tests.ranking.clusters import CLUSTERS, START, System, clustered


@pytest.mark.parametrize("times", ["random", "equal", "missing"])
@pytest.mark.parametrize(("users", "size"), [(24, 15), (80, 20), (600, 40)])
def test_one_high_rating_brings_its_cluster(times, users, size):
    system = System(clustered(users, size, times=times))
    for cluster in CLUSTERS:
        system.send(f"new-{cluster}", f"{cluster}03", rating=5)
        assert system.share(f"new-{cluster}", cluster) >= 0.8


@pytest.mark.parametrize(
    ("times", "users"), [("random", 80), ("equal", 80), ("missing", 80), ("equal", 600), ("missing", 600)]
)
def test_one_high_rating_moves_a_settled_list(times, users):
    system = System(clustered(users, 30, times=times))
    assert system.model.blend_examples == 0
    assert system.share("u0000", "b") == 0
    system.send("u0000", "b03", rating=5)
    assert system.share("u0000", "b") > 0


@pytest.mark.parametrize("seed", range(3))
def test_under_a_learned_blend_one_high_rating_brings_its_cluster_up_beside_the_users_own(seed):
    # Nobody in this data changes cluster. The blend learns that, and may keep the user's 22 unseen items first.
    system = System(clustered(600, 30, seed=seed))
    assert system.model.blend_examples > 0
    for user, cluster in ("u0000", "b"), ("u0004", "c"), ("u0008", "d"):
        system.send(user, f"{cluster}03", rating=5)
        assert {item[0] for item in system.top(user, 40)} == {"a", cluster}


@pytest.mark.parametrize(
    ("ratings", "lowest"), [((0.5, 3, 4, 4.5, 5), 0.5), ((1, 4, 5), 2), ((0, 8, 9, 10), 0), ((0, 1, 1, 1), 0)]
)
@pytest.mark.parametrize("users", [80, 800])
def test_low_ratings_keep_their_cluster_out(ratings, lowest, users):
    # In this data, people who rate an item low go on to like others of its cluster.
    system = System(clustered(users, 30, ratings=ratings))
    assert (system.model.blend_examples > 0) == (users == 800)
    for cluster in CLUSTERS:
        system.send(f"new-{cluster}", *(f"{cluster}0{n}" for n in range(3)), rating=lowest)
        # With few users, an item may have too few likes to be tied to any cluster.
        assert system.share(f"new-{cluster}", cluster) <= (0.1 if users == 80 else 0)


def test_dislikes_keep_out_even_the_most_popular_cluster():
    crowd = [event._replace(user=f"x{event.user}") for event in clustered(1200, 250, 30, seed=1) if event.item < "b"]
    system = System([*clustered(200, 60, 15), *crowd])
    assert system.share("new", "a") >= 0.5
    system.send("new", "a01", "a02", "a03", kind=Kind.DISLIKE)
    assert system.share("new", "a") == 0


def test_a_dislike_outranks_earlier_views_of_the_item():
    system = System(clustered(kind=Kind.VIEW))
    system.send("new", "c01", "c02", kind=Kind.VIEW)
    assert system.share("new", "c") >= 0.8
    system.send("new", "c01", "c02", kind=Kind.DISLIKE)
    assert system.share("new", "c") == 0


@pytest.mark.parametrize(("view", "purchase", "winner"), [(0.3, 1.5, "b"), (5, 0.2, "a"), (0, 1, "b")])
def test_event_weights_decide_between_clusters(view, purchase, winner):
    events = [*clustered(kind=Kind.PURCHASE), *clustered(kind=Kind.VIEW, seed=1), *clustered(each=2, seed=2)]
    system = System(events, Params(ranking=RankingParams(view=view, purchase=purchase)))
    system.send("new", "b01", "b02", kind=Kind.PURCHASE)
    system.send("new", "a01", "a02", kind=Kind.VIEW)
    assert system.share("new", winner) > 0.5


@pytest.mark.parametrize("repeat", [False, True])
def test_bought_items_return_only_if_asked_for(repeat):
    system = System(clustered(kind=Kind.PURCHASE), Params(ranking=RankingParams(repeat_purchases=repeat)))
    system.send("new", "a01", "a02", kind=Kind.PURCHASE)
    system.send("new", "a02", kind=Kind.DISLIKE)
    system.send("new", "a03", kind=Kind.VIEW)
    assert {"a01", "a02", "a03"} & set(system.top("new", 100)) == ({"a01"} if repeat else set())


def test_a_new_item_is_listed_from_its_first_event_and_rises_with_more():
    system = System(clustered())
    system.send("first", "fresh", rating=5)
    assert "fresh" in system.top("stranger", 100)
    for user in range(20):
        system.send(f"fan{user}", "fresh", rating=5)
    assert system.top("stranger", 1) == ["fresh"]


@pytest.mark.parametrize("rank_by", ["blend", "taste"])
def test_a_new_item_joins_the_cluster_of_its_users(rank_by):
    system = System(clustered(), Params(rank_by=rank_by))
    for user in range(0, 48, 4):
        system.send(f"u{user:04}", "fresh", rating=5)
    assert "fresh" in system.top("u0060", 12)
    assert "fresh" not in system.top("u0061", 12)


def test_fold_ins_use_only_the_items_of_the_model():
    system = System(clustered())
    before = FoldInSolver(system.model, Heads.BOTH).fold_in(system.history("u0000")).taste
    for user in range(0, 48, 4):
        system.send(f"u{user:04}", "fresh", rating=5)
    np.testing.assert_allclose(
        FoldInSolver(system.model, Heads.BOTH).fold_in(system.history("u0000")).taste, before, rtol=1e-5
    )


def test_a_run_of_low_ratings_drops_an_item_for_others():
    system = System(clustered(ratings=(3, 4, 5)))
    best = system.top("u0000")[0]
    for user in range(20):
        system.send(f"critic{user}", best, rating=1)
    assert best not in system.top("u0000", 5)


def test_without_a_model_lists_come_from_popularity():
    events = [
        Event(f"u{n}", item, Kind.VIEW, 0, START)
        for item, count in {"x": 1, "y": 3, "z": 2, "w": 2}.items()
        for n in range(count)
    ]
    system = System(events, model=Model.untrained(Params()))
    assert system.top("stranger") == ["y", "w", "z", "x"]
    system.send("someone", "w", kind=Kind.RETRACT)
    system.send("u0", "x", kind=Kind.RETRACT)
    assert system.top("stranger") == ["y", "w", "z"]


@pytest.mark.parametrize("rank_by", ["taste", "rating"])
def test_a_stranger_gets_the_trending_list_from_a_single_head(rank_by):
    system = System(clustered())
    for user in range(30):
        system.send(f"fan{user}", "c05", rating=4)
    system.ranker = Ranker(replace(system.model, params=Params(rank_by=rank_by)), system.statistics, system.items)
    assert system.top("stranger", 1) == ["c05"]
