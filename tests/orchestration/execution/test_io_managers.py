"""What is read from an IO manager's code, before and after it is started."""

import json

import dagster as dg
import pytest
from dagster._core.execution.build_resources import wrap_resource_for_execution
from dagster_shared.record import record

from invaract_dagster.orchestration.execution.io_managers import spark_use_of


class Writing(dg.IOManager):
    def load_input(self, context): ...

    def handle_output(self, context, obj):
        obj.write.mode("overwrite").save("orders")


class Inheriting(Writing):
    def handle_output(self, context, obj):
        super().handle_output(context, obj.sparkSession.createDataFrame(obj))


class Uploading(Writing):
    def handle_output(self, context, obj):
        context.file.write(json.dumps(obj.toPandas().to_dict()))


class Tables(dg.ConfigurableResource):
    def store(self, frame):
        frame.writeTo("orders").append()


class Delegating(dg.ConfigurableIOManager):
    tables: Tables

    def load_input(self, context): ...

    def handle_output(self, context, obj):
        self.tables.store(obj)


class Factory(dg.ConfigurableIOManagerFactory):
    def create_io_manager(self, context):
        return Writing()


class Paths(dg.UPathIOManager):
    def load_from_path(self, context, path): ...

    def dump_to_path(self, context, obj, path):
        obj.write.parquet(str(path))


@dg.io_manager
def decorated():
    return Writing()


@dg.io_manager
def with_inner_class():
    class Inner(dg.IOManager):
        def load_input(self, context): ...

        def handle_output(self, context, obj):
            obj.write.parquet("orders")

    return Inner()


@pytest.mark.parametrize(
    ("manager", "writes"),
    [
        (Writing(), True),
        (Inheriting(), True),
        (Delegating(tables=Tables()), True),
        (Factory(), True),
        (Factory.configure_at_launch(), True),
        (Paths(), True),
        (with_inner_class, True),
        (decorated, True),
        (Uploading(), False),
        (dg.FilesystemIOManager(), False),
        (dg.fs_io_manager, False),
    ],
)
def test_a_manager_that_writes_through_spark_is_known_before_it_starts(manager, writes):
    assert spark_use_of(wrap_resource_for_execution(manager)).writes is writes


def test_nothing_that_a_manager_holds_is_run():
    @record
    class Settings:
        name: str

    class Proxy:
        def __getattribute__(self, name):
            raise ConnectionError

    manager = Inheriting()
    manager.settings, manager.client = Settings(name="lake"), Proxy()
    assert spark_use_of(manager) == (True, True)
