"""Each case changes one thing in a clean contract, and gets exactly one problem."""

import pytest

from invaract_dagster.contract import InvalidContractError, parse_contract

TEMPLATE = """
<<:
  id: orders
  version: 1.0
  inputs: [&in {name: raw, location: raw, schema: &schema {fields: [{name: id, type: long}]}}]
  outputs:
    - <<:
        name: out
        location: out
        schema:
          fields:
            - {<<: {name: a, type: long}, FIELD}
            - {<<: {name: b, type: string}, SECOND}
      DATASET
ROOT
"""


def contract(root="", dataset="", field="", second=""):
    text = TEMPLATE.replace("ROOT", root).replace("DATASET", dataset)
    return text.replace("FIELD", field).replace("SECOND", second)


def constraint(keys, field="type: long"):
    return contract(field=f"{field}, constraints: [{{type: {keys}}}]")


def csv(options):
    return contract(dataset=f"csv: {{{options}}}")


def member(keys):
    return contract(field=f"type: struct, properties: [{{name: m, type: long, {keys}}}]")


def problems_of(text):
    try:
        return parse_contract(text).warnings
    except InvalidContractError as error:
        return error.problems


KEY = "partitioned: true, partitionKeyPosition: 1"
THREE_FIELDS = "schema: {fields: [&k {name: a, type: int, %s}, {<<: *k, name: b}, %s]}"

ERRORS = [
    (contract("id: ' '"), "id: must not be blank"),
    (contract("id:"), "id: is missing"),
    *((contract(f"version: {v}"), "is not a version") for v in ("1", "v1.0", "1.0.0-rc1")),
    (contract("outputs: []"), "has no output"),
    (contract("outputs: []\napiVersion: v3.1.0\nschema: [{name: a}]"), "import-odcs"),
    *((contract(f"{key}:"), "not empty") for key in ("inputs", "outputs", "rules", "extensions")),
    (contract("extensions: [a]"), "must be a mapping"),
    (contract("inputs: [*in, *in]"), "duplicate input name"),
    (contract("outputs: [*in, {<<: *in, location: b}]"), "duplicate output name"),
    (contract("customRuleTypes: {'': a}"), "blank"),
    (contract("customRuleTypes: {a: ''}"), "blank"),
    (contract("rules: [{type: ''}]"), "blank"),
    (contract("rules: [forbid_cross_join]"), "must be a mapping"),
    *(
        (contract(f"rules: [{{type: {name}{columns}}}]"), "needs a list of columns")
        for name in (
            "merge_condition",
            "allowed_update_columns",
            "required_group_by",
            "required_join_columns",
            "required_filter_columns",
        )
        for columns in ("", ", columns: []", ", columns: a")
    ),
    (contract("rules: [{type: merge_condition, columns: [[a]]}]"), "a column's name"),
    *((contract(dataset=f"{key}: ''"), "blank") for key in ("name", "location")),
    (contract(dataset="type: table"), "Use one of: DATA_ASSET, SOURCE, CONTROL"),
    (contract(dataset="derivedFrom: [out]"), "not a declared input"),
    (contract(dataset="derivedFrom: raw"), "must be a list"),
    (contract(dataset="schema:"), "schema: is empty"),
    (contract(dataset="schema: {}"), "fields: is missing"),
    (contract(dataset="schema: {fields: }"), "must be a list"),
    (contract(dataset="catalog: {table: t}"), "required: is missing"),
    (contract(dataset="partitionOverwriteMode: dinamic", field=KEY), "Did you mean 'dynamic'"),
    *((contract(field=f"{key}: ''"), "blank") for key in ("name", "type")),
    (contract(field="name: b"), "duplicate field name"),
    (contract(field="required: 1"), "true or false"),
    (contract(field="type: array<long"), "is not a type"),
    (contract(field="type: decimal(18,2)"), "in quotes"),
    (member("partitioned: true"), "nested field"),
    (contract(field="type: array<long>, partitioned: true"), "array, map or struct"),
    (contract(field="partitioned: true, partitionKeyPosition: 0"), "below 1"),
    (contract(field="partitioned: true, partitionKeyPosition: 1.5"), "whole number"),
    (contract(dataset=THREE_FIELDS % (KEY, "{name: c, type: int}")), "its own position"),
    (contract(field=KEY, second="partitioned: true"), "every field"),
    (constraint("''"), "blank"),
    (constraint("equals"), "needs a value"),
    (constraint("equals, value: 1, note: x"), "not a key of 'equals'"),
    (constraint("oneOf, values: []"), "at least one"),
    (constraint("oneOf, values: [1, null]"), "needs a value"),
    *((constraint(name), "no bound") for name in ("range", "fieldRange")),
    (constraint("range, gte: 1, gt: 1"), "cannot stand with 'gte'"),
    (constraint("range, lte: 1, lt: 1"), "cannot stand with 'lte'"),
    (constraint("range, lte: NaN"), "must be a number"),
    (constraint("fieldRange, lte: [b]"), "name of a field"),
    (constraint("length", "type: string"), "no bound"),
    (constraint("length, min: -1", "type: string"), "from 0"),
    (constraint("length, exact: 1, max: 2", "type: string"), "cannot stand"),
    (constraint("length, min: 3, max: 2", "type: string"), "above 'max'"),
    (csv("delimeter: x"), "Did you mean 'delimiter'"),
    (contract("rules: [{type: forbid_cross_joins}]"), "Did you mean 'forbid_cross_join'"),
    (contract(dataset="derivedfrom: []"), "Did you mean 'derivedFrom'"),
    (contract(dataset="derived_from: 3"), "Did you mean 'derivedFrom'"),
    (contract(field="requierd: true"), "Did you mean 'required'"),
    (constraint("oneof"), "Did you mean 'oneOf'"),
    (constraint("rnage, gte: 0"), "Did you mean 'range'"),
    (contract(field="constraint: [{type: range, gte: 0}]"), "Did you mean 'constraints'"),
    (contract(dataset="saveMode: overwite"), "Did you mean 'overwrite'"),
    (contract("rules: [{type: forbid_cross_join, output: out}]"), "Did you mean 'outputs'"),
    (contract("customRuleTypes: {house: a.B}\nrules: [{type: huose}]"), "Did you mean 'house'"),
    (csv("sep: ''"), "must not be empty"),
    (csv("sep: a, delimiter: b"), "the two differ"),
    *((csv(f"{key}: ab"), "one character") for key in ("quote", "escape")),
    *((csv(f"encoding: {name}"), "not a known encoding") for name in ("utf-9", "base64")),
    *((csv(f'dateFormat: "{p}"'), "not a date pattern") for p in ("%Y-%m", "ddd", "d'", "d]")),
    (csv("timestampFormat: yyyy-MM-ddTHH"), "'T' has no meaning"),
]

WARNINGS = [
    (contract("id: 1st"), "unusual id"),
    (contract("input: []"), "Did you mean 'inputs'"),
    (contract("outputs: [*in, {<<: *in, name: b}]"), "its own location"),
    (contract("inputs: [{<<: *in, derivedFrom: []}]"), "no effect on an input"),
    (contract("inputs: [{<<: *in, saveMode: append}]"), "no effect on an input"),
    (contract("inputs: [{name: a, location: a}]"), "no fields"),
    (contract("customRuleTypes: {forbid_cross_join: a.B}"), "built-in"),
    (contract("rules: [{type: forbid_cross_join, columns: [a]}]"), "no effect"),
    (contract(dataset="type: Source"), "typed SOURCE"),
    (contract(dataset="rules: []"), "to the top level"),
    (contract(dataset="schema: {fields: []}"), "no fields"),
    (contract(dataset="format: parqet"), "Did you mean 'parquet'"),
    (contract("rules: [{type: compatibility}]"), "never evaluated"),
    (constraint("unique"), "never evaluated"),
    (contract(field="descripton: a"), "Did you mean 'description'"),
    (contract(dataset="saveMode: upsert"), "not a known save mode"),
    (contract(dataset="catalog: {required: true, technology: x}"), "catalog technology"),
    (contract(dataset="catalog: {required: false, table: t}"), "nothing checks table"),
    (contract(dataset="partitionOverwriteMode: static"), "without partition keys"),
    (contract(dataset="format: json\n      csv: {}"), "no effect on the format"),
    (csv("sep: '||'"), "several characters"),
    (csv("nullValue: NULL"), "Quote the text"),
    (contract(field="type: array<strng>"), "Did you mean 'string'"),
    (contract(field="properties: [{name: m, type: long}]"), "type: struct"),
    (contract(field="partitionKeyPosition: 1"), "not partitioned"),
    (constraint("equals, value: '1'"), "is not a number"),
    (constraint("oneOf, values: [a, 1, 2]", "type: string"), "is a number"),
    (constraint("range, gte: 5, lte: 1"), "no number within 'lte'"),
    (constraint("range, gte: 1, lt: 1"), "no number within 'lt'"),
    (constraint("length, max: 1"), "applies to strings"),
    (constraint("fieldRange, lt: a"), "with itself"),
    (constraint("fieldRange, lt: b"), "not a number"),
    (constraint("fieldRange, lt: zzz"), "not a field"),
    (
        contract(field="type: date, constraints: [{type: fieldRange, lt: b}]", second="type: int"),
        "applies to numbers",
    ),
    (member("constraints: [{type: fieldRange, lt: b}]"), "not a field beside"),
]

CLEAN = [
    contract(),
    contract("kind: DataContract\nteam: sales\nroles: []"),
    contract(dataset="derivedFrom:\n      format: Parquet\n      owner: sales"),
    contract(field="required: true, nullable: true, type: interval day to second"),
    contract(field="name: B"),
    constraint("range, gte: '0.5', lt: 1e3"),
    constraint("range, gte: 1, lte: 1"),
    constraint("oneOf, values: [NO, SE, 007]", "type: varchar(3)"),
    csv("encoding: windows-1252, timestampFormat: \"yyyy-MM-dd'T'HH:mm:ss[.SSS][XXX]\""),
]


@pytest.mark.parametrize(
    ("severity", "text", "words"),
    [pytest.param("error", *case, id=case[1]) for case in ERRORS]
    + [pytest.param("warning", *case, id=case[1]) for case in WARNINGS],
)
def test_one_change_gives_one_problem(severity, text, words):
    (problem,) = problems_of(text)
    assert problem.severity == severity
    assert words in str(problem)
    assert problem.line


@pytest.mark.parametrize("text", CLEAN, ids=range(len(CLEAN)))
def test_clean(text):
    assert problems_of(text) == ()
