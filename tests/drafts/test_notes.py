from invaract_dagster.contract import parse_contract
from invaract_dagster.drafts import Draft
from invaract_dagster.drafts.files import parse_drafts


def test_no_character_in_a_note_breaks_the_yaml_below_it():
    contract = parse_contract("{id: a, version: 1.0, outputs: [{name: o, location: o}]}")
    note = "".join(map(chr, range(0x10000)))
    (read,) = parse_drafts(Draft(contract, (note,)).text)
    assert read.contract == contract
