"""The errors that users can act on. Each message says what happened, where, and what to do."""


class RecsysError(Exception):
    """Base class. The command line prints these without a traceback."""


class InputError(RecsysError, ValueError):
    """An event, a file, a setting or an argument is not acceptable."""


class ServiceError(RecsysError):
    """Redis, Kafka or another part of the system is missing, busy or refuses."""


class StorageError(RecsysError):
    """Stored data is missing, damaged or from a newer release."""


class DamagedError(StorageError):
    """A stored file is missing, cut short or altered."""


class WrongSystemError(StorageError):
    """The model store and Redis do not belong together."""


class MissingRecordsError(StorageError):
    """The log no longer has records that are needed."""


class ModelError(RecsysError):
    """There is no model that can answer, or none can be trained."""
