"""A write as a run, which starts once and ends once."""

import os
from dataclasses import dataclass, field

from invaract_dagster.verify import Report


@dataclass(frozen=True, eq=False)
class WriteRun:
    """The run of one verified write."""

    report: Report
    nonce: bytes = field(default_factory=lambda: os.urandom(16))
    """What sets its id apart from that of any other run of the same moment."""

    @property
    def end_state(self) -> str:
        """How it ends if it must end now. A write that is not known to have landed is aborted."""
        if self.report.state == "skipped":
            return "ABORT"
        return {True: "COMPLETE", False: "FAIL", None: "ABORT"}[self.report.landed]
