"""Lists the hooks for classic Spark, Spark Connect and MLlib, installed once each is imported."""

from functools import partial
from importlib.util import find_spec

from invaract_dagster.guard.late_hooks import LateHooks
from invaract_dagster.guard.watcher import EngineHooks


def _classic() -> EngineHooks | None:
    # The packages that only speak Spark Connect come without it.
    if not (find_spec("py4j") and find_spec("pyspark.java_gateway")):
        return None
    from invaract_dagster.spark.classic.hooks.listener import CLASSIC

    return CLASSIC


def _connect() -> EngineHooks:
    from invaract_dagster.spark.connect.hooks import CONNECT

    return CONNECT


def _connect_session() -> EngineHooks:
    from invaract_dagster.spark.connect.hooks import session_patches

    return session_patches()


def _frames(module: str) -> EngineHooks | None:
    from invaract_dagster.spark.frame_hooks import frame_patches

    return frame_patches(module)


def _model_writer(module: str, name: str) -> EngineHooks:
    from invaract_dagster.spark.models import writer_patches

    return writer_patches(module, name)


_MODEL_WRITERS = {
    "pyspark.ml.util": "MLWriter",
    "pyspark.ml.connect.readwrite": "RemoteMLWriter",
    "pyspark.ml.connect.io_utils": "ParamsReadWrite",
}

SPARK_ENGINES = (
    LateHooks("pyspark", _classic),
    LateHooks("pyspark.sql.connect.client.core", _connect),
    LateHooks("pyspark.sql.connect.session", _connect_session),
    *(
        LateHooks(module, partial(_frames, module))
        for module in ("pyspark.sql.session", "pyspark.sql.connect.session")
    ),
    *(
        LateHooks(module, partial(_model_writer, module, name))
        for module, name in _MODEL_WRITERS.items()
    ),
)


class SessionHooks:
    """Guards a classic session that is neither the active one nor the default."""

    def __init__(self, session: object) -> None:
        self._session = session

    def install(self) -> None:
        if "_jsparkSession" in getattr(self._session, "__dict__", ()):
            from invaract_dagster.spark.classic.hooks.listener import CLASSIC

            CLASSIC.watch(self._session)

    def uninstall(self) -> None:
        """Do nothing, since the classic hooks detach from every session themselves."""
