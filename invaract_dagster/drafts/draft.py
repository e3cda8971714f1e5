"""A contract that is yet to be reviewed, with what its reviewer should know."""

import json
import re
import textwrap
from dataclasses import dataclass, field

from invaract_dagster.contract import Contract
from invaract_dagster.drafts.tidy_yaml import contract_yaml

_NOTE = "# Note: "
_GOES_ON = "#   "
_NOTES = re.compile(rf"^{_NOTE}(.*(?:\n{_GOES_ON}.*)*)", re.MULTILINE)
_IDLE = "# In a dry run, this asset wrote nothing: "
_IDLE_ASSET = re.compile(
    rf'^{_IDLE}("(?:[ !#-\[\]-~]|\\["\\nrtbf]|\\u[0-9a-f]{{4}})*")$', re.MULTILINE
)


@dataclass(frozen=True)
class Draft:
    contract: Contract | None
    notes: tuple[str, ...] = ()
    """Why there is no contract, or what a reviewer should know of it."""
    origin: str | None = field(default=None, compare=False)
    """Where it was read from, for messages."""
    idle_asset: str | None = None
    """Set, in the place of a contract, to the key of an asset that ran and wrote nothing."""

    @property
    def text(self) -> str:
        """Its YAML, under its notes as comments."""
        comments = "".join(f"{_comment(note)}\n" for note in self.notes)
        if self.idle_asset:
            comments += f"{_IDLE}{json.dumps(self.idle_asset)}\n"
        return comments + (contract_yaml(self.contract) if self.contract else "")


def notes_in(text: str) -> tuple[str, ...]:
    """The notes of `Draft.text`, read back."""
    return tuple(note.replace(f"\n{_GOES_ON}", " ") for note in _NOTES.findall(text))


def idle_asset_in(text: str) -> str | None:
    """Return the `idle_asset` of `Draft.text`, read back."""
    found = _IDLE_ASSET.search(text)
    return json.loads(found[1]) if found else None


def _comment(note: str) -> str:
    # A line break in a column's name must not end the comment.
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in note)
    return textwrap.fill(
        line,
        width=100,
        initial_indent=_NOTE,
        subsequent_indent=_GOES_ON,
        break_long_words=False,
        break_on_hyphens=False,
    )
