import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recsys_stream.ranking.ranker import Lists
from recsys_stream.state.items import ItemIndex
from recsys_stream.storage.redis.lists import ListWriter


@given(st.dictionaries(st.text(min_size=1), st.floats(-1e9, 1e9, width=32), max_size=8))
def test_a_rendered_list_is_json_with_the_ids_and_their_scores_to_four_places(scored):
    items = np.arange(len(scored), dtype=np.int32)
    scores = np.array(list(scored.values()), np.float32)
    lists = Lists(items[None], scores[None], np.array([len(scored)], np.int32))
    (rendered,) = ListWriter().render(lists, ItemIndex(list(scored)), "m", "default", "personal")
    found = dict(json.loads(rendered)["items"])
    assert list(found) == list(scored)
    assert all(abs(found[item] - score) <= 5.1e-5 for item, score in scored.items())
