"""Keeps the tables of every catalog in the one catalog that a local Spark has.

`main.gold.orders` is stored as `main__gold.orders`. The job's names are changed on their way to
Spark, and changed back in what the guard sees.
"""

from __future__ import annotations

import re
from typing import Any

import pydantic

from invaract_dagster.contract.names import Name
from invaract_dagster.writes.model import ObservedCatalog, ObservedDataset, ObservedWrite

SESSION_CATALOG = "spark_catalog"
_STORED_DATABASE = re.compile(rf"(?:`?{SESSION_CATALOG}`?\.)?(`?)(?<![\w/])(\w+__\w+)\1")


class TableNames:
    """Translates between the namespaces of production and the sandbox's databases."""

    def __init__(self) -> None:
        self._databases: dict[Name, str] = {}
        self._namespaces: dict[str, Name] = {}

    def database_of(self, namespace: Name) -> str:
        """Return the database that stands for a namespace, whose first part is its catalog."""
        folded = tuple(part.lower() for part in namespace)
        if folded[0] == SESSION_CATALOG and len(folded) == 2:
            return namespace[1]
        if folded not in self._databases:
            database = re.sub(r"\W", "_", "__".join(folded), flags=re.ASCII)
            while database in self._namespaces:
                database += "_"
            self._databases[folded], self._namespaces[database] = database, namespace
        return self._databases[folded]

    def namespace_of(self, database: str) -> Name:
        return self._namespaces.get(database.lower(), (SESSION_CATALOG, database))

    def as_in_production(self, value: Any) -> Any:
        """Return a text, a name or an observed value with production's names, at any depth."""
        if isinstance(value, str):
            return _STORED_DATABASE.sub(self._namespace_text, value) if "__" in value else value
        if isinstance(value, tuple):
            if len(value) > 1 and value[0] == SESSION_CATALOG:
                return (*self.namespace_of(value[1]), *value[2:])
            return tuple(map(self.as_in_production, value))
        if not isinstance(value, pydantic.BaseModel):
            return value
        changed = {key: new for key, old in value if (new := self.as_in_production(old)) != old}
        if isinstance(value, ObservedWrite):
            changed["on_stand_ins"] = True
        elif isinstance(value, ObservedDataset) and value.catalog:
            # Nothing here shows what kind of catalog production has, or where.
            changed["catalog"] = ObservedCatalog(technologies=())
        return value.model_copy(update=changed) if changed else value

    def _namespace_text(self, match: re.Match[str]) -> str:
        quote, namespace = match[1], self._namespaces.get(match[2].lower())
        return ".".join(quote + part + quote for part in namespace) if namespace else match[0]
