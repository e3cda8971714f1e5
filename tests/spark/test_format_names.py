import pytest

from invaract_dagster.spark.places import files
from invaract_dagster.spark.session_facts import format_name

SOURCES = "org.apache.spark.sql.execution.datasources"


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("binaryFile", "binaryfile"),
        (f"{SOURCES}.binaryfile.BinaryFileFormat", "binaryfile"),
        (f"{SOURCES}.csv.CSVFileFormat", "csv"),
        (f"{SOURCES}.parquet.HoodieFileGroupReaderBasedParquetFileFormat", "hudi"),
        ("org.apache.spark.sql.delta.DeltaParquetFileFormat", "delta"),
        ("org.apache.spark.sql.kafka010.KafkaSourceProvider", "kafka"),
        ("com.google.cloud.spark.bigquery.BigQueryRelationProvider", "bigquery"),
        ("com.databricks.spark.xml.XmlRelation", "xml"),
        ("org.apache.spark.sql.hive.execution.HiveFileFormat", "hive"),
        ("org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat", "text"),
        ("org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat", "sequencefile"),
        ("org.apache.hadoop.hive.ql.io.RCFileOutputFormat", "rcfile"),
        ("com.example.salesforce.ContextSource", "com.example.salesforce.ContextSource"),
    ],
)
def test_a_class_is_known_by_its_formats_short_name(provider, expected):
    assert format_name(provider) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"fileformat": "ORC"}, {"orc"}),
        ({"fileformat": "textfile"}, {"text", "textfile"}),
        ({"serde": "org.apache.hadoop.hive.serde2.OpenCSVSerde"}, {"csv"}),
        ({"serde": "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"}, set()),
    ],
)
def test_a_hive_table_answers_to_what_it_is_stored_as(options, expected):
    assert set(files(("/lake/t",), "hive", options).other_formats) == expected
