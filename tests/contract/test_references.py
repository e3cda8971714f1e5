import pytest

from invaract_dagster.contract.references import location_map, with_locations
from invaract_dagster.errors import ConfigurationError
from tests.support.writes import contract


def test_a_properties_file_is_read_as_java_reads_it(tmp_path):
    file = tmp_path / "map.properties"
    file.write_bytes(
        b"\xef\xbb\xbf# comment\r\n! another\r\n\r\n"
        b"a=s3://lake/a=1\r\n  b : s3\\://lake/b\r\nc /lake/\\\r\n    c\r\nd\\ e=caf\\u00e9\r\n"
    )
    assert location_map(file) == {
        "a": "s3://lake/a=1",
        "b": "s3://lake/b",
        "c": "/lake/c",
        "d e": "café",
    }


def test_a_missing_map_is_named(tmp_path):
    with pytest.raises(ConfigurationError, match=r"absent\.properties cannot be read: No such"):
        location_map(tmp_path / "absent.properties")


def test_every_unresolved_reference_is_listed():
    unresolved = contract([{"name": "a", "location": "ref://a"}], location="ref://b")
    with pytest.raises(ConfigurationError, match="ref://a, ref://b"):
        with_locations(unresolved, {"b": " "})


def test_a_bare_ref_is_a_literal():
    assert with_locations(contract(location="ref://"), {}).outputs[0].location == "ref://"


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("a=x\\\n\nb=y", {"a": "x", "b": "y"}),
        ("a=x\\\n  #y", {"a": "x#y"}),
        ("# not continued \\\na=x\\", {"a": "x"}),
        ("a=x\u2028y\rb=C:\\\\lake", {"a": "x\u2028y", "b": "C:\\lake"}),
    ],
)
def test_lines_end_and_go_on_where_java_has_them(tmp_path, text, entries):
    (tmp_path / "map").write_bytes(text.encode())
    assert location_map(tmp_path / "map") == entries


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a=x\nb=C:\\lake\\new", "line 2: a backslash starts an escape"),
        (b"a=lake\\users", "line 1: .u needs four"),
        ("a=café\n".encode("cp1252"), "Give a UTF-8 file"),
        ("a=x".encode("utf-16-le"), "no byte order mark"),
    ],
)
def test_a_map_that_would_be_misread_is_refused(tmp_path, content, cause):
    (tmp_path / "map").write_bytes(content)
    with pytest.raises(ConfigurationError, match=cause):
        location_map(tmp_path / "map")


@pytest.mark.parametrize(
    ("name", "location"),
    [
        ("lake", "s3://lake/"),
        ("lake/silver/orders_*.csv", "s3://lake/silver/orders_*.csv"),
        ("lake/gold/orders", "/gold/orders"),
        ("lake/golden/orders", "s3://lake/golden/orders"),
        ("lake/gold/special", "main.gold.special"),
        ("signed/orders", "abfss://box@account.invalid/eu/orders"),
        ("db/orders", "jdbc:postgresql://db.invalid/shop/orders"),
    ],
)
def test_the_longest_id_of_whole_segments_wins(name, location):
    locations = {
        "lake": "s3://lake/",
        "lake/gold": "/gold",
        "lake/gold/special": "main.gold.special",
        "signed": "abfss://box@account.invalid/eu?sig=secret",
        "db": "jdbc:postgresql://db.invalid/shop?password=secret",
    }
    located = with_locations(contract(location=f"ref://{name}"), locations)
    assert located.outputs[0].location == location


@pytest.mark.parametrize(
    ("locations", "advice"),
    [
        ({"lakes": "/a"}, "Did you mean 'lakes'. Add `lake=<location>` or `lake/gold/orders="),
        ({"lake/go": "/a"}, "no location for ref://lake/gold/orders"),
        ({"lake": "/a", "lake/gold": ""}, "The entry 'lake/gold' is empty"),
    ],
)
def test_a_reference_that_no_id_starts_says_what_to_add(locations, advice):
    with pytest.raises(ConfigurationError, match=advice):
        with_locations(contract(location="ref://lake/gold/orders"), locations)
