"""A job gets a verdict though it expects a first run, a jar or a connector that a check lacks."""

import pytest

from tests.check.conftest import ORDERS, dataset

TABLE = dataset("out", {"id": "long"}, location="shop.out")
IS_NEW = "not spark.catalog.tableExists('shop.out')"
WRITE = "read().select('id').write.mode('append').parquet(LAKE + 'out')"
PROFILE = "spark._jvm.com.shop.Profiler.start()  # jar"
COLLECTION = dataset(
    "orders", ORDERS, location="mongodb://db.invalid/shop/orders", format=None, optional=True
)


def check(folder, *code, inputs=None, outputs=None):
    folder.contract("out", inputs, outputs)
    folder.code("job.py", "\n".join(["spark = SparkSession.builder.getOrCreate()", *code]))
    return folder.check("--contract", "contracts/out.yaml", "job.py")


@pytest.mark.parametrize(
    "is_new", [IS_NEW, "'out' not in [table.name for table in spark.catalog.listTables('shop')]"]
)
def test_a_write_that_only_a_first_run_makes_is_verified(folder, is_new):
    create = f"if {is_new}: read().select('id').write.saveAsTable('shop.out')"
    checked = check(folder, create, outputs=[TABLE])
    assert (checked.status, checked.findings("WARN")) == (0, [])


def test_a_table_in_a_database_is_absent_on_a_first_run_too(folder):
    place = "'jdbc:postgresql://db.invalid/shop', 'shop.out'"
    code = [
        f"try: spark.read.jdbc({place})",
        f"except Exception: read()[['id']].write.jdbc({place})",
    ]
    assert check(folder, *code, outputs=[{**TABLE, "format": "jdbc"}]).status == 0


def test_the_mistakes_of_both_a_first_and_a_later_run_are_found(folder):
    texts = "read().selectExpr('string(id) AS id').write"
    code = [
        f"if {IS_NEW}:",
        f"    {texts}.saveAsTable('shop.out')  # first",
        "    read().select('id').write.parquet(LAKE + 'log')",
        f"else: {texts}.parquet(LAKE + 'log')  # later",
    ]
    checked = check(folder, *code, outputs=[TABLE, dataset("log", {"id": "long"})])
    assert sorted(place for _, place in checked.places()) == ["first", "later"]


def test_a_first_run_does_not_hide_the_failure_of_a_later_one(folder):
    code = [f"assert {IS_NEW}  # later", "read().select('id').write.saveAsTable('shop.out')"]
    assert check(folder, *code, outputs=[TABLE]).places() == [("not_checked", "later")]


def test_a_missing_jar_is_a_warning_after_the_declared_writes(folder):
    checked = check(folder, WRITE, PROFILE)
    assert (checked.status, checked.places("WARN")) == (0, [("stopped", "jar")])
    assert "com.shop.Profiler.start" in checked.only("WARN")["message"]


@pytest.mark.parametrize(
    "code",
    [
        [PROFILE, WRITE],
        [WRITE, "spark._jvm.org.apache.hadoop.fs.Paht('a')  # jar"],
        [WRITE, "try: 1 / 0", f"finally: {PROFILE}"],
    ],
)
def test_a_missing_class_excuses_no_unwritten_output_and_no_mistake(folder, code):
    assert check(folder, *code).places() == [("not_checked", "jar")]


@pytest.mark.parametrize(
    ("options", "column", "failures"),
    [
        ("collection='orders'", "id", []),
        ("uri='mongodb://db.invalid/shop.orders'", "idd", ["unpromised_column"]),
        ("collection='refunds'", "id", ["not_checked"]),
        ("collection='orders', pipeline='[]'", "id", ["not_checked"]),
    ],
)
def test_a_connector_reads_the_input_that_its_options_name(folder, options, column, failures):
    code = [
        f"orders = spark.read.format('mongodb').load({options})",
        f"orders.select(F.col('{column}').alias('id')).write.parquet(LAKE + 'out')",
    ]
    checked = check(folder, *code, inputs=[COLLECTION])
    assert [finding["check"] for finding in checked.findings()] == failures


def test_the_guard_sees_the_table_that_a_connector_reads(folder):
    orders = dataset("orders", ORDERS, location="shop.orders", format="bigquery")
    code = [
        "orders = spark.read.format('bigquery').load(table='shop.orders', schema='id long')",
        "orders.write.parquet(LAKE + 'out')",
    ]
    checked = check(folder, *code, inputs=[orders])
    assert (checked.status, checked.findings("WARN")) == (0, [])
