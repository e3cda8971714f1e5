"""Loads a contract from a file, text or a mapping, or else reports all of its problems."""

import os
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from invaract_dagster.contract.model import Contract
from invaract_dagster.contract.validation.datasets import contract_problems
from invaract_dagster.documents.models import build_model
from invaract_dagster.documents.problems import InvalidDocumentError, Problem
from invaract_dagster.documents.reader import Document, parse_document, read_document


class InvalidContractError(InvalidDocumentError):
    """A contract that cannot be used. `problems` holds all its errors and warnings."""

    noun = "contract"


class ContractCheck(NamedTuple):
    """A contract, or None if it has an error, and its problems in file order."""

    contract: Contract | None
    problems: tuple[Problem, ...]

    @property
    def errors(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if problem.is_error)

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if not problem.is_error)


def load_contract(path: str | os.PathLike[str]) -> Contract:
    """Read a contract file, or raise `InvalidContractError` with all of its problems.

    Args:
        path: The YAML file.

    Example:
        >>> _ = Path("a.yml").write_text("{id: a, version: 1.0, outputs: [{name: o, location: o}]}")
        >>> load_contract("a.yml").reference
        'a@1.0.0'
    """
    return _contract_or_raise(check_contract_file(path))


def parse_contract(
    source: str | bytes | Mapping[str, Any], *, path: str | os.PathLike[str] | None = None
) -> Contract:
    """Build a contract, or raise `InvalidContractError` with all of its problems.

    Args:
        source: YAML text, or a mapping with the same keys.
        path: The file to cite in problems. It is never opened.

    Example:
        >>> parse_contract("{id: a, version: 1.0, outputs: [{name: o, location: o}]}").id
        'a'
    """
    file = None if path is None else Path(path)
    return _contract_or_raise(_check(parse_document(source, file=file)))


def check_contract_file(path: str | os.PathLike[str]) -> ContractCheck:
    """Read a contract file and return its problems. Nothing is raised, even if it is missing.

    Args:
        path: The YAML file.

    Example:
        >>> check_contract_file("missing.yaml").errors[0].message
        'no such file'
    """
    return _check(read_document(path))


def _check(document: Document) -> ContractCheck:
    if document.data is None:
        return ContractCheck(None, document.problems)
    contract, shape_problems = build_model(Contract, document.root)
    problems = document.all_problems(chain(shape_problems, contract_problems(document.root)))
    if contract is None or any(problem.is_error for problem in problems):
        return ContractCheck(None, problems)
    return ContractCheck(contract.with_origin(document.source_map, problems), problems)


def _contract_or_raise(check: ContractCheck) -> Contract:
    if check.contract is None:
        raise InvalidContractError(check.problems)
    return check.contract
