"""The day bias: a user's mood, which ratings close in time share over a sitting, a day and a month."""

from dataclasses import dataclass

import numpy as np

from recsys_stream.model.rating.user_time_bias_kernels import decayed_sums, pulls
from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.event import SECOND

Variances = tuple[float, ...]
"""The variance of the mood on each time scale, over that of the noise."""

USUAL_VARIANCES = (0.08, 0.04, 0.03)
_SCALES = np.array([300.0, 86_400.0, 30 * 86_400.0]) * SECOND
_FORGOTTEN = 30
_ROUNDS = 4
# How many units of noise variance the held-out ratings must explain to move a variance halfway to their estimate.
_INERTIA = 5.0


@dataclass(frozen=True)
class Timeline:
    """When users rated: user u owns `times[starts[u]:starts[u + 1]]`, in order."""

    starts: Longs
    times: Longs
    decays: Floats

    @classmethod
    def of(cls, starts: Longs, times: Longs) -> "Timeline":
        gaps = np.diff(times, prepend=0).astype(np.float32)
        firsts = starts[starts < len(times)]
        decays = gaps[:, None] * (-1 / _SCALES).astype(np.float32)
        np.exp(decays.clip(-_FORGOTTEN, 0, out=decays), out=decays)
        decays[firsts] = 0
        return cls(starts, times, decays)

    def moods_at(self, residuals: Floats, variances: Variances, users: Ints, times: Longs) -> Doubles:
        """The mood of each user at each time, with one column for each time scale."""
        weights = pulls(self.decays, np.array(variances), residuals)
        sums = decayed_sums(self.starts, self.times, self.decays, weights, _SCALES, users, times)
        return np.asarray(sums * variances)

    def fit(
        self, residuals: Floats, users: Ints, times: Longs, held_out: Floats, blocks: Blocks = ONE_BLOCK
    ) -> Variances:
        """The variances at which held-out residuals ask for neither more nor less of any time scale."""
        variances = np.array(USUAL_VARIANCES)
        inertia = (_INERTIA * blocks.mean(held_out**2) + 1e-12) * np.eye(len(variances))
        for _ in range(_ROUNDS):
            parts = self.moods_at(residuals, tuple(variances), users, times)
            unexplained = blocks.sum(parts.T @ (held_out - parts.sum(axis=1)))
            wanted = np.linalg.solve(blocks.sum(parts.T @ parts) + inertia, unexplained)
            variances *= (1 + wanted).clip(0.25, 2)
        return tuple(variances.tolist())
