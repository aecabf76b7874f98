"""A catalog of PyIceberg's as one of Serac's. Serac writes the files, and PyIceberg commits them."""

import json
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from pyiceberg import exceptions as theirs
from pyiceberg.catalog import Catalog
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest, CommitTableResponse, StaticTable, Table

from . import errors

P = ParamSpec("P")
T = TypeVar("T")
Location = tuple[str, dict[str, str]]

STORE_PREFIXES = ("s3.", "client.", "gcs.", "adls.")
# After one of these, a commit has certainly not taken effect.
REFUSALS: dict[type[errors.Error], tuple[type[Exception], ...]] = {
    errors.NotFoundError: (theirs.NoSuchTableError, theirs.NoSuchNamespaceError),
    errors.AlreadyExistsError: (theirs.TableAlreadyExistsError, theirs.NamespaceAlreadyExistsError),
    errors.DeniedError: (theirs.ForbiddenError, theirs.UnauthorizedError, theirs.OAuthError),
    errors.InvalidError: (theirs.BadRequestError, theirs.NamespaceNotEmptyError),
    errors.UnsupportedError: (NotImplementedError,),
}


def _refusal(error: Exception) -> errors.Error | None:
    kind = next((kind for kind, causes in REFUSALS.items() if isinstance(error, causes)), None)
    return kind(f"PyIceberg: {error}") if kind else None


def _translated(method: Callable[P, T]) -> Callable[P, T]:
    @wraps(method)
    def translating(*arguments: P.args, **named: P.kwargs) -> T:
        try:
            return method(*arguments, **named)
        except Exception as error:
            is_passing = isinstance(error, OSError | theirs.RESTError) and not isinstance(error, FileNotFoundError)
            kind = errors.UnavailableError if is_passing else errors.OtherError
            raise _refusal(error) or kind(f"PyIceberg: {type(error).__name__}: {error}") from error

    return translating


def _identifier(namespace: str, *name: str) -> tuple[str, ...]:
    return (*namespace.split("."), *name)


def _location(url: str, table: Table) -> Location:
    return url, {key: str(value) for key, value in table.io.properties.items() if key.startswith(STORE_PREFIXES)}


class Adapter:
    """The native module calls it, on its own threads. `given` is a table object that is kept up to date."""

    def __init__(self, catalog: Catalog, given: Table | None = None) -> None:
        self.address = f"PyIceberg's catalog {catalog.name} ({id(catalog):x})"
        self._catalog, self._given = catalog, given
        self._has_lost_reply = False
        # A commit needs the object that was loaded, which may have a token of its own.
        self._tables: dict[tuple[str, str], Table] = {}

    @staticmethod
    def name_of(table: Table) -> tuple[str, str]:
        *namespace, name = table.name()
        return ("public", "static") if isinstance(table, StaticTable) else (".".join(namespace), name)

    def _is_given(self, namespace: str, *name: str) -> bool:
        return self._given is not None and self.name_of(self._given)[: 1 + len(name)] == (namespace, *name)

    @_translated
    def namespaces(self) -> list[str]:
        return [".".join(levels) for levels in self._catalog.list_namespaces()]

    @_translated
    def has_namespace(self, namespace: str) -> bool:
        return self._is_given(namespace) or self._catalog.namespace_exists(_identifier(namespace))

    @_translated
    def tables(self, namespace: str) -> list[str]:
        return [identifier[-1] for identifier in self._catalog.list_tables(_identifier(namespace))]

    @_translated
    def metadata_file(self, namespace: str, name: str) -> Location | None:
        if isinstance(self._given, StaticTable):
            return _location(self._given.metadata_location, self._given) if self._is_given(namespace, name) else None
        try:
            table = self._tables[namespace, name] = self._catalog.load_table(_identifier(namespace, name))
        except (theirs.NoSuchTableError, theirs.NoSuchNamespaceError):
            return None
        if self._has_lost_reply:
            self._update_given(namespace, name, table)
        return _location(table.metadata_location, table)

    def _update_given(self, namespace: str, name: str, newest: Table | CommitTableResponse) -> None:
        if self._given is not None and self._is_given(namespace, name):
            self._given.metadata, self._given.metadata_location = newest.metadata, newest.metadata_location
            self._has_lost_reply = False

    @_translated
    def new_table_folder(self, namespace: str, name: str) -> Location:
        staged = self._catalog.create_table_transaction(_identifier(namespace, name), Schema())._table
        self._tables[namespace, name] = staged
        return _location(staged.location(), staged)

    @_translated
    def commit(self, namespace: str, name: str, body: str) -> bool | errors.Error:
        """Whether it has won, or else why it was refused. An exception leaves the outcome unknown."""
        if isinstance(self._given, StaticTable):
            return errors.DeniedError("a StaticTable has no catalog, so it cannot be changed")
        identifier: dict[str, Any] = {"namespace": namespace.split("."), "name": name}
        try:
            request = CommitTableRequest.model_validate(json.loads(body) | {"identifier": identifier})
        except ValueError as error:
            return errors.UnsupportedError(
                f"PyIceberg cannot make this change; connect to its catalog instead: {error}"
            )
        try:
            reply = self._catalog.commit_table(self._tables[namespace, name], request.requirements, request.updates)
        except (theirs.CommitFailedException, theirs.TableAlreadyExistsError):
            return False
        except Exception as error:
            if refusal := _refusal(error):
                return refusal
            self._has_lost_reply = True
            raise
        self._update_given(namespace, name, reply)
        return True

    @_translated
    def register_table(self, namespace: str, name: str, metadata_file: str) -> None:
        self._catalog.register_table(_identifier(namespace, name), metadata_file)

    @_translated
    def create_namespace(self, namespace: str) -> None:
        self._catalog.create_namespace(_identifier(namespace))

    @_translated
    def drop_namespace(self, namespace: str) -> None:
        self._catalog.drop_namespace(_identifier(namespace))

    @_translated
    def drop_table(self, namespace: str, name: str) -> None:
        self._catalog.drop_table(_identifier(namespace, name))

    @_translated
    def rename_table(self, namespace: str, name: str, new_namespace: str, new_name: str) -> None:
        self._catalog.rename_table(_identifier(namespace, name), _identifier(new_namespace, new_name))
