"""Tracing plans that no Spark of today makes: with unknown operators, or of any depth."""

import pytest

from invaract_dagster.spark.lineage import leaves
from invaract_dagster.spark.lineage.operators import trace_plan
from invaract_dagster.spark.lineage.tree import PlanNode, UntraceablePlanError
from invaract_dagster.writes.model import Column, ObservedDataset


class Source:
    def leaf(self, node):
        columns = [Column(name=name, type="long") for name in "ab"]
        return leaves.scan(ObservedDataset(paths=("/lake/t",)), columns)

    def output_ids(self, node):
        return node["ids"]


def table():
    return PlanNode("Relation", {"ids": [0, 1]})


def column(identity):
    return PlanNode("AttributeReference", {"exprId": {"id": identity}, "name": f"c{identity}"})


def alias(identity, expression):
    return PlanNode("Alias", {"exprId": {"id": identity}}, [expression])


def sources(plan):
    def names(origins):
        return "".join(sorted(origin.path[0] for origin in origins))

    return [(names(it.proven), names(it.possible)) for it in trace_plan(plan, Source()).flows]


def test_any_input_of_an_unknown_operator_might_reach_any_output():
    kept, made = sources(PlanNode("Novel", {"ids": [0, 2]}, [table()]))
    assert kept == ("a", "ab")
    assert made == ("", "ab")


def test_an_unknown_function_depends_on_all_its_arguments():
    call = PlanNode("Novel", {}, [column(0), column(1)])
    assert sources(PlanNode("Project", {"projectList": [alias(2, call)]}, [table()])) == [
        ("ab", "")
    ]


@pytest.mark.parametrize("selected", [None, [column(9)]], ids=["left out", "from nowhere"])
def test_a_gap_in_the_plan_is_never_taken_for_no_lineage(selected):
    with pytest.raises(UntraceablePlanError):
        sources(PlanNode("Project", {"projectList": selected}, [table()]))


def test_a_plan_deeper_than_the_stack_whose_paths_double_at_each_step():
    plan = table()
    for first in range(0, 10_000, 2):
        both = PlanNode("Add", {}, [column(first), column(first + 1)])
        selected = [alias(first + 2, both), alias(first + 3, both)]
        plan = PlanNode("Project", {"projectList": selected}, [plan])
    assert sources(plan) == [("ab", "")] * 2


def test_an_expression_deeper_than_the_stack():
    total = column(0)
    for _ in range(5_000):
        total = PlanNode("Add", {}, [total, column(1)])
    assert sources(PlanNode("Project", {"projectList": [alias(2, total)]}, [table()])) == [
        ("ab", "")
    ]
