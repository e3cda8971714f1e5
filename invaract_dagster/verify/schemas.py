"""Declared fields against real columns, for inputs and outputs alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from invaract_dagster.contract.locations import partition_columns_in
from invaract_dagster.contract.model import Field
from invaract_dagster.contract.types import DataType, Member, type_differences
from invaract_dagster.text import nearest, quoted_list
from invaract_dagster.verify.context import CheckContext, KeyPath, Pairing
from invaract_dagster.verify.findings import Finding, Violation, ViolationType
from invaract_dagster.writes.model import UNKNOWN_TYPE, Column, ColumnLineage


def schema_findings(case: CheckContext, pairing: Pairing) -> Iterator[Finding]:
    declared, columns = pairing.declared.fields, pairing.observed.columns
    if pairing.side == "output":
        yield from _misplaced_columns(case, pairing)
    if not declared:
        return
    if columns is None:
        yield pairing.unproven(f"the fields of {pairing.subject}: the job states no schema for it")
        return
    if pairing.observed.schema_is_asserted:
        yield pairing.unproven(
            f"the fields of {pairing.subject}: the job stated that schema, the data did not"
        )
    comparison = _Comparison(case, pairing)
    lineage = (case.write.lineage or ()) if pairing.side == "output" else ()
    yield from comparison.level(declared, columns, lineage, "", ("schema", "fields"))
    if names := comparison.untyped:
        message = f"the type of {quoted_list(names)} in {pairing.subject}: the job states none"
        yield pairing.unproven(message)
    if names := comparison.maybe_null:
        message = f"that {pairing.subject} holds no null in {quoted_list(names)}"
        yield pairing.unproven(f"{message}: only the data could tell")


def added_column_violations(case: CheckContext) -> Iterator[Violation]:
    """Judge the one column that a statement adds. Its values are for later writes to give."""
    if not (case.write.added_column and case.output_pairing):
        return
    added = case.fold(f"{case.write.added_column}.")
    kinds = (ViolationType.UNDECLARED_OUTPUT_COLUMN, ViolationType.OUTPUT_FIELD_TYPE_MISMATCH)
    for each in schema_findings(case, case.output_pairing):
        if (
            isinstance(each, Violation)
            and each.type in kinds
            and case.fold(f"{each.column}.").startswith(added)
        ):
            yield each


def _misplaced_columns(case: CheckContext, output: Pairing) -> Iterator[Finding]:
    """A job may mean to move a column, so a likely mix-up is pointed out and not refused."""
    if moves := [f"'{own}' lands in '{other}'" for own, other in case.write.misplaced_columns]:
        yield output.unproven(
            f"that the columns of {output.subject} get the right values: the insert goes by "
            f"position, so {', '.join(moves)}. Select them in the table's order, or alias them"
        )


@dataclass
class _Comparison:
    case: CheckContext
    pairing: Pairing
    maybe_null: list[str] = field(default_factory=list)
    untyped: list[str] = field(default_factory=list)

    def level(
        self,
        declared: Sequence[Field],
        actual: Sequence[Column | Member],
        lineage: Sequence[ColumnLineage],
        prefix: str,
        key_path: KeyPath,
    ) -> Iterator[Violation]:
        """Compare the columns of a dataset, or the members of one struct."""
        columns = {self.case.fold(column.name): column for column in actual}
        traced = {self.case.fold(column.name): column for column in lineage}
        names = {self.case.fold(each.name) for each in declared}
        extra = [column.name for name, column in columns.items() if name not in names]
        for index, wanted in enumerate(declared):
            name, at = self.case.fold(wanted.name), (*key_path, index)
            if name in columns:
                yield from self._field(wanted, columns[name], traced.get(name), prefix, at)
            elif wanted.required and (prefix or name not in self._fixed_by_path()):
                yield self._missing(wanted, extra, prefix, at)
        if self.case.options.reject_undeclared_fields:
            yield from (self._undeclared(prefix + name) for name in extra)

    def _field(
        self,
        wanted: Field,
        found: Column | Member,
        lineage: ColumnLineage | None,
        prefix: str,
        at: KeyPath,
    ) -> Iterator[Violation]:
        path = prefix + wanted.name
        if _is_unknown(found.type):
            self.untyped.append(path)
            return
        differences = list(
            type_differences(
                wanted.data_type, found.type, case_sensitive=self.case.write.case_sensitive
            )
        )
        if differences:
            yield self._wrong_type(wanted, found, differences, path, at)
        if not wanted.nullable:
            yield from self._nullability(path, found, lineage, at)
        if wanted.properties and not differences:
            members = _struct_members(found)
            inner = lineage.members if lineage else ()
            yield from self.level(
                wanted.properties, members, inner, f"{path}.", (*at, "properties")
            )

    def _missing(self, wanted: Field, extra: list[str], prefix: str, at: KeyPath) -> Violation:
        path = prefix + wanted.name
        remediation = f"Add '{path}' to the data, or make it `required: false`."
        if near := nearest(wanted.name, extra):
            remediation = f"Is '{prefix}{near}' meant to be '{path}'? {remediation}"
        message = f"required field '{path}' is missing from {self.pairing.subject}"
        return self._violation(
            "MISSING_{}_FIELD", message, remediation, path, at, expected=wanted.type
        )

    def _undeclared(self, path: str) -> Violation:
        message = f"{self.pairing.subject} has column '{path}', which the contract does not declare"
        remediation = f"Declare '{path}' in its schema, or remove it from the data."
        return self._violation("UNDECLARED_{}_COLUMN", message, remediation, path, ("schema",))

    def _wrong_type(
        self, wanted: Field, found: Column | Member, differences: list[str], path: str, at: KeyPath
    ) -> Violation:
        message = (
            f"field '{path}' of {self.pairing.subject} is declared {wanted.type} "
            f"but {self.pairing.verb} as {found.type}"
        )
        if wanted.data_type.members is not None and found.type.members is not None:
            message += f" ({'; '.join(differences)})"
        fix = "Cast it to" if self.pairing.side == "output" else "Have the input supply"
        remediation = f"{fix} {wanted.type}, or declare it {found.type}."
        return self._violation(
            "{}_FIELD_TYPE_MISMATCH", message, remediation, path, at, wanted.type, str(found.type)
        )

    def _nullability(
        self, path: str, found: Column | Member, lineage: ColumnLineage | None, at: KeyPath
    ) -> Iterator[Violation]:
        if self.pairing.side == "output" and self.case.write.adds_no_rows:
            return
        if found.nullable and lineage and lineage.always_null:
            state = "is always NULL"
        elif action := self._nulled_by_clause.get(self.case.fold(path)):
            state = f"is NULL in every row that an {action.upper()} clause of the MERGE writes"
        elif not found.nullable:
            return
        elif self.case.options.strict_nullability and not self.case.write.has_no_query:
            state = "may be null"
        else:  # Spark calls every file column nullable, so that flag alone proves nothing.
            self.maybe_null.append(path)
            return
        message = f"field '{path}' of {self.pairing.subject} is declared not nullable but {state}"
        remediation = "Declare it `nullable: true`."
        if self.pairing.side == "output":
            remediation = (
                "Give it a value (coalesce with a literal will do), or declare `nullable: true`."
            )
        yield self._violation(
            "{}_FIELD_NULLABILITY_MISMATCH", message, remediation, path, at, "not null", "nullable"
        )

    @cached_property
    def _nulled_by_clause(self) -> dict[str, str]:
        """Map each field that a clause of a MERGE leaves null to what that clause does."""
        change = self.case.write.row_change if self.pairing.side == "output" else None
        clauses = change.clauses if change else ()
        return {
            self.case.fold(".".join(path)): it.action for it in clauses for path in it.null_columns
        }

    def _violation(
        self,
        kind: str,
        message: str,
        remediation: str,
        column: str,
        at: KeyPath,
        expected: str | None = None,
        actual: str | None = None,
    ) -> Violation:
        return self.pairing.violation(
            kind, message, remediation, at=at, column=column, expected=expected, actual=actual
        )

    def _fixed_by_path(self) -> set[str]:
        paths = self.pairing.observed.paths
        return {self.case.fold(name) for path in paths for name in partition_columns_in(path)}


def _is_unknown(data_type: DataType) -> bool:
    inner = (member.type for member in data_type.members or ())
    return data_type == UNKNOWN_TYPE or any(map(_is_unknown, inner))


def _struct_members(column: Column | Member) -> Sequence[Member]:
    """The members that `properties` describes: a struct's own, or those of an array's struct."""
    data_type = column.type
    while data_type.name != "struct" and data_type.members:
        data_type = data_type.members[-1].type
    return data_type.members or ()
