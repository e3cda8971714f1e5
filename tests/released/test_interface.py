"""What a release offered is still offered, and stored models grow only by the rule."""

from invaract_dagster.writes.stored import FORMAT_VERSION, AddedIn
from tests.released.folders import having, stored_values
from tests.released.surface import RETIRED_FIELDS, interface, stored_fields, stored_models

# New fields, as "Model.storedName", that change no verdict. Release 0.1.0 skips no key, so list
# a field here only if it is never set in a value that is stored in format 1.
SAFE_TO_SKIP = set()

# Defaults that were changed on purpose. The changelog has an upgrade step for each.
CHANGED_DEFAULTS = {("invaract_dagster.contract.Field", "required=False"): "required=None"}


@having("interface")
def test_every_released_import_parameter_flag_and_setting_is_kept(released):
    today = interface()
    lost = {
        name: [it for it in facts if CHANGED_DEFAULTS.get((name, it), it) not in today[name]]
        if name in today
        else "gone"
        for name, facts in released("interface").items()
    }
    assert {name: facts for name, facts in lost.items() if facts} == {}


def added_in(field):
    return next((mark.version for mark in field.metadata if isinstance(mark, AddedIn)), None)


def test_a_new_stored_field_names_its_format_or_is_safe_to_skip(released):
    known = released("stored_fields")
    models = [model for name, model in stored_models().items() if name in known]
    newest = max(stored["formatVersion"] for _, stored in stored_values(released))

    def is_in_its_format(field):
        return (added_in(field) or 1) <= newest

    # The release never gets as far as the inside of a field that names a later format.
    today = stored_fields(models, is_followed=is_in_its_format)
    unmarked = {
        f"{model}.{name}"
        for model, fields in today.items()
        for name, field in fields.items()
        if name not in known.get(model, ()) and is_in_its_format(field)
    }
    assert unmarked - SAFE_TO_SKIP == set()


def test_no_stored_field_is_dropped_and_no_new_one_is_required(released):
    today = stored_fields(stored_models().values())
    for model, names in released("stored_fields").items():
        assert {(model, it) for it in names if it not in today[model]} <= RETIRED_FIELDS
        assert not [it for it in today[model] if it not in names and today[model][it].is_required()]


def test_this_release_reads_every_format_that_it_writes():
    models = stored_fields(stored_models().values())
    versions = [added_in(field) or 1 for fields in models.values() for field in fields.values()]
    assert max(versions) == FORMAT_VERSION


def test_an_observed_write_can_be_built_from_where_its_parts_were_released():
    from invaract_dagster.verify.observed import Engine, ObservedDataset, ObservedWrite, Obstacle

    reason, target = Obstacle(reason="a", remediation="b"), ObservedDataset(paths=("/out",))
    write = ObservedWrite(engine=Engine(name="mine"), target=target, unverifiable=reason)
    assert ObservedWrite.from_json(write.to_json()) == write
