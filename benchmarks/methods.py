"""The RMSE of every named method with its default settings, on every fifth rating and with the ratings' times."""

from benchmarks import datasets
from benchmarks.rating_splits import Split, ids_of
from benchmarks.results import Results
from recsys_stream.methods import Method
from recsys_stream.params.methods import METHODS
from recsys_stream.schema.event import SECOND

if __name__ == "__main__":
    with Results("methods") as results:
        for name in datasets.RATED:
            split = Split.of(name)
            for method in METHODS:
                predicted = Method(method).fit(split.train).predict(*ids_of(split.test), split.test.times / SECOND)
                results.record_score(f"{name} {method}", split.rmse(predicted))
