"""Finding a catalog."""

import os
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from . import _native
from ._definition import property_text
from ._progress import Observer, Progress
from .connection import Connection
from .errors import InvalidError, UnsupportedError
from .tables import Table

USUAL_WAREHOUSE = "warehouse"


def connect(
    catalog: Any = None,
    /,
    *,
    name: str | None = None,
    schema: str = "public",
    memory_limit: int | str | None = None,
    progress: Progress = None,
    autocommit: bool = True,
    properties: Mapping[str, Any] | None = None,
    **more_properties: Any,
) -> Connection:
    """Connects to a catalog.

    >>> connect("warehouse")                        # a folder or URL
    >>> connect(type="rest", uri="https://…")       # by the properties of CREATE CATALOG
    >>> connect("prod")                             # a catalog of PyIceberg's configuration, or of Serac's
    >>> connect(pyiceberg_catalog)

    With no catalog, it is the configuration's default one, or else the folder `warehouse`. `name` is the catalog's name
    in SQL and in the configuration. `schema` is that of the names that have none. `memory_limit` is bytes, or a text
    such as `"4G"`, and by default 60% of the machine's. `progress` turns the bar on or off, or is a function that gets
    a `ProgressReport`. Without `autocommit`, the writes of cursors wait for `commit()`.
    """
    given = {**(properties or {}), **more_properties}
    own = {key: property_text(value) for key, value in given.items() if value is not None}

    def start(usual_name: str) -> tuple[_native.Session, str]:
        limit = None if memory_limit is None else str(memory_limit)
        return _native.Session(name or usual_name, schema, limit, Observer(progress)), name or usual_name

    if catalog is None or isinstance(catalog, str | os.PathLike):
        usual_name, catalog = _find(catalog, name, own)
    elif not hasattr(catalog, "commit_table"):
        raise TypeError(f"expected a folder, a URL, a catalog's name or a PyIceberg catalog, not {type(catalog)}")
    elif own:
        raise InvalidError("a PyIceberg catalog has its own properties, so connect takes none beside it")
    else:
        usual_name = catalog.name
    session, name = start(usual_name)
    if isinstance(catalog, dict):
        session.attach(name, catalog)
    else:
        adapter = import_module("._pyiceberg", __package__).Adapter(catalog)
        session.attach_python(name, adapter.address, adapter)
    return Connection(session, autocommit)


def _find(place: str | os.PathLike[str] | None, name: str | None, own: dict[str, str]) -> tuple[str, Any]:
    """A catalog's usual name, and either its properties or PyIceberg's object for it."""
    may_be_name = isinstance(place, str) and "/" not in place and os.sep not in place
    is_described = "type" in own or "uri" in own
    is_plain = isinstance(place, os.PathLike | str) and not may_be_name or (place is None and is_described and not name)
    names, default = ([], None) if is_plain else _native.configured_names()
    if isinstance(place, str) and may_be_name and place.lower() in names:
        if os.path.exists(place):
            raise InvalidError(f'"{place}" is a folder and a configured catalog; write "./{place}", or name="{place}"')
        return place, _configured(place, own)
    if place is None and name and (name.lower() in names or not own):
        return name, _configured(name, own)
    if place is None and default and not is_described and "warehouse" not in own:
        return default, _configured(default, own)
    if place is not None and "warehouse" in own:
        raise InvalidError("the warehouse is given twice")
    if place is not None:
        own = own | {"warehouse": os.path.expanduser(place)}
    if is_described:
        inferred = "rest" if own.get("uri", "").startswith("http") else "sql"
        return "default", {"type": inferred} | own
    if unknown := [key for key in own if key != "warehouse" and "." not in key]:
        raise TypeError(f"connect() got an unexpected keyword argument '{unknown[0]}'")
    return "datafusion", {"type": "directory", "warehouse": USUAL_WAREHOUSE} | own


def _configured(name: str, own: dict[str, str]) -> Any:
    try:
        # A SQL catalog's rows carry the name that it has in the configuration.
        return {"catalog-name": name} | _native.configured_properties(name) | own
    except UnsupportedError:
        if not find_spec("pyiceberg"):
            raise
    return import_module("pyiceberg.catalog").load_catalog(name, **own)


def table(pyiceberg_table: Any, /, *, memory_limit: int | str | None = None, progress: Progress = None) -> Table:
    """Opens a table of PyIceberg's. Commits go through that table's own catalog, and the object sees them."""
    if not hasattr(pyiceberg_table, "metadata_location"):
        raise TypeError(f"expected a PyIceberg table, not {type(pyiceberg_table)}; for a name, use connect().table()")
    adapter = import_module("._pyiceberg", __package__).Adapter(pyiceberg_table.catalog, pyiceberg_table)
    name, limit = pyiceberg_table.catalog.name, None if memory_limit is None else str(memory_limit)
    namespace, last = adapter.name_of(pyiceberg_table)
    session = _native.Session(name, namespace, limit, Observer(progress))
    session.attach_python(name, adapter.address, adapter)
    return Connection(session, True).table((last,))
