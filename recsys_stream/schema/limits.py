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

# Room for the longest URL that the HTTP parser takes, 64 KiB, and for usual headers.
MAX_HEAD_BYTES = 80 * 1024
# Room for a million listed items with ids as long as UUIDs, or a million causes.
MAX_REPLY_BYTES = 96 * 1024 * 1024

# A client that sends or takes nothing for this long has stalled.
MAX_STALL_SECONDS = 10.0
# The largest body needs 280 kB a second.
MAX_UPLOAD_SECONDS = 60.0
# Queueing included. The Python client waits a little longer.
MAX_READ_SECONDS = 60.0

# Far above any real scale, and far below where float32 sums of squares overflow.
MAX_RATING = 1e9

# A day covers a local time that was sent without its zone.
MAX_FUTURE_SECONDS = 24 * 3600
