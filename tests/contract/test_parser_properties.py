"""Any text ends in a result, or in the parser's own error."""

import re
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from invaract_dagster.contract.locations import canonical_location, without_credentials
from invaract_dagster.contract.references import parse_properties
from invaract_dagster.contract.types import DataType, Member, TypeSyntaxError, parse_type
from tests.support.fuzzing import made_of, seeded

TYPES = st.recursive(
    st.sampled_from([DataType("long"), DataType("decimal", ("8", "2")), DataType("array")]),
    lambda inner: (
        inner.map(lambda element: DataType("array", members=(Member("element", element),)))
        | st.lists(st.builds(Member, st.text(max_size=4), inner, st.booleans()), max_size=3).map(
            lambda members: DataType("struct", members=tuple(members))
        )
    ),
    max_leaves=6,
)
LOCATION_PIECES = (*"/.:@?;#\\ a", "s3a://", "file:", "jdbc:", "//", "b=", "C:", "db=x", "abfss://")


@seeded(100)
@given(TYPES)
def test_a_type_with_any_field_names_reads_back(data_type):
    assert parse_type(data_type.text(nullability=True)) == data_type


@seeded(300)
@given(made_of(*"<>,:()1`'\\ é", "struct<", "array<", "map<", "int", "decimal(", " not null"))
def test_any_text_is_a_type_or_a_syntax_error(text):
    try:
        parsed = parse_type(text)
    except TypeSyntaxError:
        return
    assert parse_type(parsed.text(nullability=True)) == parsed


@seeded(400)
@given(made_of(*LOCATION_PIECES))
@example("orders /")
@example("./file:/lake")
def test_a_canonical_location_is_its_own_canonical_form(location):
    canonical = canonical_location(location)
    assert canonical_location(canonical) == canonical


@seeded(300)
@given(
    st.sampled_from(
        [
            "s3a://key:{}@lake/orders",
            "ftp://me:{}@host/orders",
            "jdbc:mysql://me:{}@host:3306/db",
            "jdbc:oracle:thin:me/{}@host:1521:db",
            "https://host/orders?sig={}",
            "abfss://box@account/orders?sv=1&sig={}",
            "jdbc:postgresql://host/db?password={}",
            "jdbc:sqlserver://host;password={{{}}}",
        ]
    ),
    made_of(*"/\\@:+=%!#?;&,( 1é", "SECRET", most=5).filter(
        lambda text: not re.search(r"[;&]\w+=", text)  # That starts another property.
    ),
)
def test_no_part_of_a_credential_survives(template, middle):
    location = template.format(f"SECRET{middle}SECRET")
    assert "SECRET" not in without_credentials(location) + canonical_location(location)


@seeded(100)
@given(st.dictionaries(st.text(min_size=1, max_size=5), st.text(max_size=8), max_size=3))
def test_properties_read_back_as_java_escapes_them(entries):
    def escaped(text):
        units = text.encode("utf-16-be").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in units)

    lines = (f"{escaped(key)} = \\\r\n  {escaped(value)}" for key, value in entries.items())
    assert parse_properties("\n".join(lines)) == entries


@seeded(200)
@given(made_of(*"a=: \\\n\r#\x85\0", "\\u", "00e9", "\\ud83d", "C:"))
def test_any_text_is_properties_or_names_a_line(text):
    try:
        outcome = "".join(parse_properties(text).values())
    except ValueError as error:
        outcome = str(error).removeprefix("line ")
        assert outcome[0].isdigit()
    assert outcome.encode().decode() == outcome


@pytest.mark.parametrize("piece", ["\\'", "key", "key=", "/ ", "file:", "a:", "@", "array<", "\\"])
def test_long_repetitive_text_ends(piece):
    """At this length, a pattern that backtracks would run for many minutes."""
    text = piece * 100_000
    with pytest.raises(TypeSyntaxError):
        parse_type(f"({text}")
    for location in (text, f"s3://{text}", f"jdbc:x://h?{text};a/t"):
        assert len(canonical_location(location)) <= len(location)
    with suppress(ValueError):
        assert len(parse_properties(text)) == 1
