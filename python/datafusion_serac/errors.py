"""An exception for each thing that a caller can do about an error, below those of DB-API 2.0."""


class SeracWarning(UserWarning):
    """What a statement has to say beside its result, such as that it left a column of its source unused."""


class Error(Exception):
    """The base of all of Serac's errors. `kind` is the name of Rust's `ErrorKind`."""

    kind = "Other"


class InterfaceError(Error):
    """A cursor was used after it was closed, or has no result to fetch."""


class DatabaseError(Error):
    """The base of the errors that come from the engine."""


class DataError(DatabaseError):
    """DB-API's name for a wrong value. Serac raises `InvalidError`."""


class IntegrityError(DatabaseError):
    """DB-API's name for a broken constraint. Serac raises `InvalidError`."""


class InternalError(DatabaseError):
    """DB-API's name for a fault in the database."""


class NotSupportedError(DatabaseError):
    """DB-API's name for a missing feature."""


class OperationalError(DatabaseError):
    """DB-API's name for a failure that is not the caller's doing."""


class ProgrammingError(DatabaseError):
    """DB-API's name for a wrong statement or name."""


class ConflictError(OperationalError):
    """Another writer came first. It is safe to run the statement, or the whole transaction, again."""

    kind = "Conflict"


class OutcomeUnknownError(OperationalError):
    """The commit got no reply, and may have taken effect. Look at the table before you run it again."""

    kind = "OutcomeUnknown"


class NotFoundError(ProgrammingError, LookupError):
    """There is no such table, schema, catalog, snapshot, tag or file."""

    kind = "NotFound"


class AlreadyExistsError(ProgrammingError):
    """The name is taken."""

    kind = "AlreadyExists"


class UnsupportedError(NotSupportedError):
    """Serac or the catalog lacks the feature."""

    kind = "Unsupported"


class InvalidError(ProgrammingError, DataError, ValueError):
    """The statement, a setting or a value in the rows is wrong. It will fail again as it is."""

    kind = "Invalid"


class CorruptError(InternalError):
    """A file of the table is damaged or missing."""

    kind = "Corrupt"


class DeniedError(OperationalError):
    """The credentials do not allow it, or the table is read-only from here."""

    kind = "Denied"


class UnavailableError(OperationalError):
    """A store or catalog did not answer, or is busy. Try again later."""

    kind = "Unavailable"


class OtherError(OperationalError):
    """Anything else, such as too little memory."""
