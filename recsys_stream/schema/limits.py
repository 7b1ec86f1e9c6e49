"""The stated limits. Input past one is refused with a message that names it."""

MAX_EVENT_BYTES = 64 * 1024
MAX_REQUEST_BYTES = 16 * 1024 * 1024
MAX_BATCH = 10_000
MAX_ID_LENGTH = 1024
MAX_CATEGORIES = 100
MAX_ATTRIBUTE_BYTES = 2048
MAX_K = 10_000
MAX_OFFSET = 100_000
MAX_HISTORY = 10_000
TRENDING_LENGTH = 1000

# Far above any real scale, and far below where float32 sums of squares overflow.
MAX_RATING = 1e9

# A day covers a local time that was sent without its zone.
MAX_FUTURE_SECONDS = 24 * 3600
