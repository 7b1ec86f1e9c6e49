import numpy as np
import pytest

from recsys_stream.model.rating.user_time_bias import Timeline
from recsys_stream.schema.event import SECOND

SCALES = np.array([300, 86_400, 30 * 86_400]) * SECOND
VARIANCES = (0.3, 0.2, 0.1)


def covariance(left, right):
    return np.exp(-np.abs(left[:, None] - right)[..., None] / SCALES) @ VARIANCES


def test_biases_equal_a_dense_gaussian_process_for_each_user():
    rng = np.random.default_rng(0)
    starts = np.array([0, 30, 30, 31, 80, 80])
    gaps = rng.choice([0, 20, 4000, 900_000], 80) * SECOND
    times = np.concatenate([np.cumsum(part) for part in np.split(gaps, starts[1:-1])])
    residuals = rng.standard_normal(80, np.float32)
    asked_times = np.append(times[::7] + 50 * SECOND, [0, times[3], 10**15])
    for user in range(5):
        own = slice(starts[user], starts[user + 1])
        users = np.full(len(asked_times), user, np.int32)
        weights = np.linalg.solve(np.eye(len(times[own])) + covariance(times[own], times[own]), residuals[own])
        biases = Timeline.of(starts, times).biases_at(residuals, VARIANCES, users, asked_times).sum(axis=1)
        assert biases == pytest.approx(covariance(asked_times, times[own]) @ weights, abs=1e-4)
