"""Intercepts the calls that make a new session, or that wait for a stream."""

from invaract_dagster.check.sandbox.interceptors.registry import intercepts
from invaract_dagster.check.sandbox.stand_ins import StandIns
from invaract_dagster.spark.classic.jvm.calls import JvmCall


@intercepts("newSession", "SparkSession")
def _confine_new_session(call: JvmCall, stand_ins: StandIns) -> None:
    call.afterwards += (stand_ins.catalog.confine,)


@intercepts("awaitAnyTermination", "StreamingQueryManager")
@intercepts("awaitTermination", "StreamingQueryWrapper")
def _end_streams(call: JvmCall, stand_ins: StandIns) -> None:
    """End a stream once it has read its stand-ins, since no more rows will come."""
    for stream in (
        call.receiver.active() if call.is_on("StreamingQueryManager") else [call.receiver]
    ):
        if stream.isActive():
            stream.processAllAvailable()
            stream.stop()
