from hypothesis import given, settings
from hypothesis import strategies as st

from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.contract.locations import covers, same_dataset
from tests.support.locations import can_overlap

locations = st.builds(
    str.join,
    st.sampled_from("/."),
    st.lists(st.text("aB*", min_size=1, max_size=4), min_size=1, max_size=2),
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(locations, min_size=10, max_size=30, unique=True))
def test_it_finds_what_trying_every_location_finds(declared):
    index = LocationIndex((each, each) for each in declared)
    for wanted in declared:
        others = [each for each in declared if not same_dataset(each, wanted)]
        assert sorted(index.covering(wanted)) == sorted(it for it in others if covers(it, wanted))
        overlapping = [each for each in others if can_overlap(each, wanted)]
        assert sorted(index.overlapping(wanted)) == sorted(overlapping)


def test_the_location_itself_comes_before_the_narrowest_pattern():
    index = LocationIndex((each, each) for each in ("x/*", "x/batch_*", "x/batch_1"))
    found = [index.get(each) for each in ("x/batch_1", "x/batch_2", "x/other", "y/other")]
    assert found == ["x/batch_1", "x/batch_*", "x/*", None]


def test_a_table_and_its_slash_form_find_each_other():
    index = LocationIndex((each, each) for each in ("gold.orders", "Gold/Orders", "/gold/orders"))
    assert index.with_other_separator("GOLD.ORDERS") == ["Gold/Orders"]
    assert index.with_other_separator("gold/orders") == ["gold.orders"]
    assert index.with_other_separator("/gold/orders") == []
