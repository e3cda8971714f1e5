"""Gives the logic of a call of the job's own function, for its fingerprint."""

import logging
from collections.abc import Sequence

from invaract_dagster.plan.expressions import Logic
from invaract_dagster.spark.udfs.python_code import hash_of_udf

_log = logging.getLogger("invaract_dagster")


def unseen_function(name: str) -> Logic:
    return Logic([name], not_covered=[f"the body of the function {name}"])


class PythonFunctions:
    """Hashes the Python UDFs of one plan, each of them once."""

    def __init__(self) -> None:
        self._hashes: dict[bytes, tuple[str | None, set[str]]] = {}

    def logic(self, name: str, pickles: Sequence[bytes]) -> Logic:
        """Return the logic of the functions with this name, given the pickle of each."""
        found = list(map(self._hash, pickles))
        hashes = {hashed for hashed, _ in found}
        if not hashes or None in hashes:
            return unseen_function(name)
        unseen = sorted({f"{part} in the function {name}" for _, parts in found for part in parts})
        return Logic(sorted(map(str, hashes)), not_covered=unseen, has_python=True)

    def _hash(self, pickle: bytes) -> tuple[str | None, set[str]]:
        if pickle not in self._hashes:
            unseen: set[str] = set()
            try:
                self._hashes[pickle] = hash_of_udf(pickle, unseen.add), unseen
            except Exception:
                _log.debug("could not hash a UDF", exc_info=True)
                self._hashes[pickle] = None, unseen
        return self._hashes[pickle]
