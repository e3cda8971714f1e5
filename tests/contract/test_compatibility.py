import itertools

import pytest

from invaract_dagster.contract import check_contract_file, parse_contract
from invaract_dagster.contract.compatibility import compare_contracts
from invaract_dagster.contract.compatibility.changes import Bump
from tests.support.corpora import corpus


def contract(output="", *, location="gold/o", inputs="ab", version="1.2.3", name="c", more=""):
    reads = ", ".join(f"{{name: {each}, location: raw/{each}}}" for each in inputs)
    return parse_contract(
        f"id: {name}\nversion: {version}\ninputs: [{reads}]\n"
        f"outputs: [{{name: o, location: '{location}', {output}}}{more}]"
    )


def fields(text):
    return f"schema: {{fields: [{text}]}}"


def column(type_, more=""):
    return fields(f"{{name: f, type: '{type_}', {more}}}")


def members(type_, text):
    return column(type_, f"properties: [{text}]")


def keyed(*keys, mode=""):
    listed = [f"{{name: {key}, type: int, partitioned: true}}" for key in keys]
    listed += [f"{{name: {name}, type: int}}" for name in "xyz" if name not in keys]
    return f"{fields(', '.join(listed))}, partitionOverwriteMode: {mode or 'null'}"


def found(old, new):
    changes = compare_contracts(old, new).changes
    return [" ".join([change.kind.value, *change.column]) for change in changes]


A, B = "{name: a, type: int}", "{name: b, type: int}"
OPTIONAL_A = "{name: a, type: int, required: false}"
TABLE = "catalog: {required: true, table: t}"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (fields(f"{A}, {B}"), fields(A), ["field_removed b"]),
        (fields(A), "", ["field_removed a"]),
        (fields(A), fields(B), ["required_field_added b", "field_removed a"]),
        ("", column("int", "required: true"), ["required_field_added f"]),
        (column("int", "required: false"), column("int"), ["field_now_required f"]),
        (column("int"), column("int", "nullable: false"), ["field_now_not_null f"]),
        (column("int"), column("long"), ["field_retyped f"]),
        (column("decimal(9,2)"), column("decimal(18,2)"), ["field_retyped f"]),
        (column("decimal"), column("decimal(18,2)"), ["field_retyped f"]),
        (column("array"), column("array<int>"), ["field_retyped f"]),
        (column("array<int>"), column("array<long>"), ["field_retyped f"]),
        (column("map<int,int>"), column("map<long,int>"), ["field_retyped f"]),
        (column("struct<a:int,b:int>"), column("struct<b:int,a:int>"), ["field_retyped f"]),
        (column("struct<a:int,b:int>"), column("struct<a:int>"), ["field_removed f b"]),
        (column("struct<a:int>"), column("struct<a:int,b:int>"), ["required_field_added f b"]),
        (column("struct<a:int>"), column("struct"), ["field_removed f a"]),
        (
            column("array<struct<`a.b`:map<int,struct<c:int>>>>"),
            column("array<struct<`a.b`:map<int,struct<c:long>>>>"),
            ["field_retyped f a.b c"],
        ),
        (
            members("struct", B),
            members("struct", f"{OPTIONAL_A}, {B}"),
            ["optional_field_added f a"],
        ),
        (members("array", f"{A}, {B}"), members("array", B), ["field_removed f a"]),
        (members("struct", A), column("struct<a:int>"), ["field_retyped f"]),
        (members("struct", A), column("string"), ["field_retyped f"]),
        (members("struct<a:int>", A), members("struct<a:long>", A), ["field_retyped f a"]),
        (fields(f"{A}, {{name: A, type: int}}"), fields(A), ["field_removed A"]),
        ("type: DATA_ASSET", "type: CONTROL", ["dataset_type_changed"]),
        ("", "type: CONTROL", ["dataset_type_changed"]),
        ("", "format: csv", ["format_changed"]),
        ("saveMode: append", "saveMode: overwrite", ["save_mode_changed"]),
        ("csv: {header: true}", "csv: {header: false}", ["csv_option_changed"]),
        ("csv: {header: true}", "csv: {header: true, nullValue: ''}", ["csv_option_changed"]),
        ("", "catalog: {required: true}", ["catalog_changed"]),
        (TABLE, "catalog: {required: true, table: u}", ["catalog_changed"]),
        (keyed(), keyed("x"), ["partitioning_changed"]),
        (keyed("x", "y"), keyed("y", "x"), ["partitioning_changed"]),
        (keyed("x"), keyed("x", mode="dynamic"), ["partitioning_changed"]),
        (keyed("x", mode="dynamic"), keyed("x"), ["partitioning_changed"]),
        ("", "derivedFrom: [a]", ["inputs_changed"]),
        ("derivedFrom: []", "", ["inputs_changed"]),
    ],
)
def test_changes(old, new, expected):
    assert found(contract(old), contract(new)) == expected


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (column("int"), column("INTEGER")),
        (column("varchar(9)"), column("string")),
        (column("array<struct<a:bigint>>"), column("ARRAY< STRUCT<A long NOT NULL> >")),
        (column("dec(9)"), column("decimal(9,0)")),
        (column("struct<a:int>"), members("struct<a:int>", A)),
        (fields(f"{A}, {B}"), fields(f"{B}, {{name: A, type: int, description: new}}")),
        ("format: Parquet, saveMode: errorIfExists", "format: parquet, saveMode: error"),
        (r"csv: {sep: '\t', encoding: utf8}", r'csv: {delimiter: "\t", encoding: UTF-8}'),
        (keyed("x"), keyed("x", mode="static")),
        ("", "catalog: {required: false, table: t}"),
        ("", "derivedFrom: [b, a]"),
    ],
)
def test_another_spelling_is_no_change(one, other):
    assert found(contract(one), contract(other)) == found(contract(other), contract(one)) == []


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        (column("int", "required: true"), column("int")),
        (column("array<decimal(9,2)>"), column("array<decimal>")),
        (column("struct<a:int>"), members("struct", OPTIONAL_A)),
        (f"format: csv, csv: {{header: true}}, saveMode: append, type: CONTROL, {TABLE}", ""),
        (keyed("x", mode="dynamic"), keyed()),
    ],
)
def test_an_output_breaks_whether_it_is_loosened_or_tightened(strict, loose):
    assert compare_contracts(contract(strict), contract(loose)).needed is Bump.MAJOR
    assert compare_contracts(contract(loose), contract(strict)).needed is Bump.MAJOR


def test_locations_are_compared_by_meaning_and_shown_without_credentials():
    old = contract(location="s3a://me:secret@lake/o/")
    assert found(old, contract(location="s3://lake//o")) == []
    [change] = compare_contracts(old, contract(location="s3://me:secret@lake/p")).changes
    assert (change.before, change.after) == ("s3a://lake/o/", "s3://lake/p")
    assert "secret" not in repr(change)


def test_a_new_input_breaks_only_an_output_that_must_now_read_it():
    assert found(contract(), contract(inputs="abc")) == ["dataset_added", "inputs_changed"]
    pinned = compare_contracts(contract(), contract("derivedFrom: [a, b]", inputs="abc"))
    assert pinned.needed is Bump.MINOR


def test_datasets_and_ids():
    two = contract(more=", {name: p, location: gold/p}")
    assert compare_contracts(contract(), two).needed is Bump.MINOR
    [change] = compare_contracts(two, contract()).changes
    assert (change.kind, change.side, change.dataset) == ("dataset_removed", "output", "p")
    assert found(contract(), contract(inputs="a")) == ["dataset_removed"]
    assert found(contract(), contract(name="d")) == ["id_changed"]


@pytest.mark.parametrize(
    ("output", "lowest", "enough"),
    [
        ("", "1.2.3", {"1.2.3", "1.2.4", "1.10", "2.0"}),
        (fields(A), "1.3.0", {"1.10", "2.0"}),
        ("format: csv", "2.0.0", {"2.0"}),
    ],
)
def test_the_version_must_rise_far_enough(output, lowest, enough):
    for version in ("0.9", "1.1.9", "1.2.3", "1.2.4", "1.10", "2.0"):
        comparison = compare_contracts(contract(), contract(output, version=version))
        assert (comparison.passed, str(comparison.lowest_version)) == (version in enough, lowest)


def test_outside_contracts_lose_one_way_what_they_gain_the_other():
    checks = map(check_contract_file, corpus("invaract").rglob("*.y*ml"))
    contracts = [check.contract for check in checks if check.contract]
    assert contracts

    def places(old, new, ending):
        changes = compare_contracts(old, new).changes
        return {(c.side, c.dataset, c.column) for c in changes if c.kind.endswith(ending)}

    for old, new in itertools.product(contracts, repeat=2):
        assert places(old, new, "_removed") == places(new, old, "_added")
        assert old is not new or found(old, new) == []
