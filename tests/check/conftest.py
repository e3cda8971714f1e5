"""Projects and scripts in a temporary folder, checked on the shared session."""

import json
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from tests.support.checks import check_on

LAKE = "s3://lake.invalid"
ORDERS = {"id": "long", "amount": "double", "day": "date", "address": "struct<zip:string>"}


def dataset(name, columns=None, **keys):
    fields = [{"name": name, "type": type_} for name, type_ in (columns or {}).items()]
    schema = {"schema": {"fields": fields}} if fields else {}
    return {"name": name, "location": f"{LAKE}/{name}", "format": "parquet", **schema, **keys}


@dataclass
class Checked:
    status: int
    document: dict

    @property
    def statuses(self):
        return {job["name"]: job["status"] for job in self.document["jobs"]}

    def findings(self, level="FAIL"):
        return [each for each in self.document["findings"] if each["level"] == level]

    def only(self, level="FAIL"):
        (finding,) = self.findings(level)
        return finding

    def places(self, level="FAIL"):
        """Each finding's check, with the comment on the line that it is placed at."""
        return [(each["check"], comment_at(each["subjects"][0])) for each in self.findings(level)]


def comment_at(subject):
    return Path(subject["file"]).read_text().splitlines()[subject["line"] - 1].partition("# ")[2]


class Folder:
    def __init__(self, spark, capsys):
        self._spark, self._capsys = spark, capsys

    def write(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text) if isinstance(text, str) else yaml.dump(text))

    def contract(self, name, inputs=None, outputs=None, **keys):
        """By default it reads `orders`, and writes the id to a dataset of its own name."""
        inputs = [dataset("orders", ORDERS)] if inputs is None else inputs
        outputs = outputs or [dataset(name, {"id": "long"})]
        document = {"id": name, "version": "1.0", "inputs": inputs, "outputs": outputs, **keys}
        self.write(f"contracts/{name}.yaml", document)

    def code(self, name, text):
        header = f"""
            from pathlib import Path
            from pyspark.sql import SparkSession, functions as F

            def read(name="orders"):
                return SparkSession.builder.getOrCreate().read.parquet("{LAKE}/" + name)

            LAKE = "{LAKE}/"
        """
        self.write(name, textwrap.dedent(header) + textwrap.dedent(text))

    def project(self, text, definitions="", options="", file="definitions.py"):
        ending = f"""
assets = [each for each in globals().values() if isinstance(each, dg.AssetsDefinition)]
defs = govern(dg.Definitions(assets, {definitions}), "contracts", {options})
"""
        imports = "import dagster as dg\nfrom invaract_dagster import contract_assets, govern\n"
        self.code(file, imports + textwrap.dedent(text) + ending)

    def check(self, *arguments):
        self._capsys.readouterr()
        status = check_on(self._spark, ["--format", "json", *arguments])
        return Checked(status, json.loads(self._capsys.readouterr().out))

    def check_project(self, *arguments):
        return self.check("-f", "definitions.py", *arguments)


@pytest.fixture
def folder(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Folder(spark, capsys)
