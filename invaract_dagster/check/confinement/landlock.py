"""Has Linux's Landlock keep this process, and all that it starts, from writing elsewhere."""

import os
import struct
import sys
from pathlib import Path

from invaract_dagster.check.confinement.libc import give_up_new_privileges, system_call
from invaract_dagster.check.confinement.rules import Rules

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _REMOVE_AND_MAKE, _MOVE, _TRUNCATE = 1 << 1, 0b1_1111_1111 << 4, 1 << 13, 1 << 14
_RIGHTS_BY_FIRST_VERSION = {1: _WRITE_FILE | _REMOVE_AND_MAKE, 2: _MOVE, 3: _TRUNCATE}
_FIRST_VERSION_WITH_SCOPES = 6
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")


def version() -> int:
    """Return the version of Landlock that the kernel offers, or 0 if it offers none."""
    if sys.platform != "linux":
        return 0
    try:
        return system_call(_CREATE_RULESET, None, 0, _ASK_FOR_VERSION)
    except OSError:
        return 0


def restrict(rules: Rules) -> None:
    """Apply the rules for good. It must be called before the process starts a thread."""
    known = rules.landlock_version
    rights = sum(bits for first, bits in _RIGHTS_BY_FIRST_VERSION.items() if first <= known)
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if known >= _FIRST_VERSION_WITH_SCOPES else 0
    attributes = struct.pack("=QQQ", rights, 0, scopes)
    ruleset = system_call(_CREATE_RULESET, attributes, len(attributes), 0)
    # Making or replacing a path is a right on its folder. The other guards narrow that to the path.
    allowed = map(Path, rules.allowed_paths)
    folders = [next(filter(Path.is_dir, path.parents), path) for path in allowed]
    for path in (Path(rules.folder), *folders, *(Path("/dev", name) for name in _DEVICES)):
        if path.exists():
            granted = rights if path.is_dir() else rights & (_WRITE_FILE | _TRUNCATE)
            descriptor = os.open(path, os.O_PATH)
            rule = struct.pack("=Qi", granted, descriptor)
            system_call(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
            os.close(descriptor)
    give_up_new_privileges()
    system_call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
