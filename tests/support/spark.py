"""What the Spark tests share: contracts in one call, and writes that are seen but not run."""

import pyspark
import pytest

from invaract_dagster import ContractViolationError
from invaract_dagster.engines import available_engines
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.watcher import Watcher
from invaract_dagster.verify import VerificationOptions, verify
from tests.support.writes import CAL, ORDERS, contract


def fields(**types):
    declared = [{"name": name, "type": it, "required": True} for name, it in types.items()]
    return {"fields": declared}


def classic(*values):
    """Parameters of a test that needs a JVM in this process."""
    return pytest.param(*values, marks=pytest.mark.classic)


def spark_is_before(version):
    return pyspark.__version__.split(".")[:2] < version.split(".")


def since(version, *values, marks=()):
    """Parameters of a test that needs at least that Spark."""
    too_old = pytest.mark.skipif(spark_is_before(version), reason=f"new in Spark {version}")
    return pytest.param(*values, marks=[too_old, *marks])


def verdicts(report):
    return {role.dataset: role.verdict.value for role in report.roles}


def refused(write):
    with pytest.raises(ContractViolationError) as refusal:
        write()
    return refusal.value.report


class _Seen(Exception):
    pass


class _Witness(Watcher):
    def declares(self, write):
        return True

    def judge(self, writes, statement, settings):
        raise _Seen(writes[0])


def observe(build, **options):
    """What the guard sees of writing the DataFrame that `build` makes. Nothing is written."""
    settings = GuardSettings(VerificationOptions(**options))
    with _Witness(available_engines(), settings), pytest.raises(_Seen) as seen:
        build().write.parquet("/nowhere/out")
    write = seen.value.args[0]
    assert write.unknown("write") is None
    return write


def judged(build, against=None, **options):
    against = against or contract([ORDERS, CAL])
    return verify(against, observe(build), VerificationOptions(role_consistency=True, **options))


def files_under(folder):
    paths = (path for path in folder.rglob("*"))
    return {path: path.read_bytes() if path.is_file() else None for path in paths}
