"""The switches that make verification stricter."""

from __future__ import annotations

from invaract_dagster.writes.stored import Value


class VerificationOptions(Value):
    reject_undeclared_inputs: bool = False
    reject_undeclared_fields: bool = False
    role_consistency: bool = False
    strict_nullability: bool = False
    static_data_quality: bool = False
    runtime_data_quality: bool = False
    compute_fingerprint: bool = False

    def __or__(self, other: VerificationOptions) -> VerificationOptions:
        """An option is on if anyone turns it on; nobody can turn it off."""
        return VerificationOptions(**{name: on or getattr(other, name) for name, on in self})
