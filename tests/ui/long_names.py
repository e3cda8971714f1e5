"""A code location with names and paths as long as a large company's, and every check red."""

from pathlib import Path

import dagster as dg
import yaml

from invaract_dagster import govern
from invaract_dagster.guard.dispatch import submit
from invaract_dagster.guard.statement import Statement
from invaract_dagster.writes.model import (
    Column,
    ColumnLineage,
    Engine,
    ObservedDataset,
    ObservedWrite,
    SourceColumn,
)

LAKE = "s3://enterprise-analytics-lakehouse-production.invalid/curated/customer_reporting_domain"
ASSET = "customer_position_by_legal_entity_and_trading_book_daily"
LEDGER = "general_ledger_postings_with_intercompany_eliminations"
CALENDAR = "regulatory_processing_calendar_for_all_jurisdictions"
AMOUNT = "closing_balance_in_reporting_currency_after_adjustments"
DAY = "regulatory_reporting_date_in_the_booking_time_zone"


def declared(name, role, *columns):
    fields = [{"name": each, "type": "long", "required": True} for each in columns]
    return {"name": name, "location": f"{LAKE}/{name}", "type": role, "schema": {"fields": fields}}


def observed(name, column):
    columns = (Column(name=column, type="long", nullable=False),)
    return ObservedDataset(paths=(f"{LAKE}/{name}",), columns=columns)


def save_contracts(folder):
    folder.mkdir()
    jobs = {
        ASSET: ([declared(LEDGER, "SOURCE"), declared(CALENDAR, "CONTROL")], [AMOUNT, DAY]),
        LEDGER: ([], [AMOUNT]),
    }
    for name, (inputs, columns) in jobs.items():
        output = declared(name, "DATA_ASSET", *columns)
        document = {"id": name, "version": "1.0", "inputs": inputs, "outputs": [output]}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(document))


@dg.asset(name=LEDGER)
def ledger() -> None:
    lineage = (ColumnLineage(name=AMOUNT, sources=(SourceColumn(read=0, path=(AMOUNT,)),)),)
    reads, target = (observed("raw_postings", AMOUNT),), observed(LEDGER, AMOUNT)
    submit(
        Statement(
            [ObservedWrite(engine=Engine(name="test"), target=target, reads=reads, lineage=lineage)]
        )
    )


@dg.asset(name=ASSET, deps=[ledger])
def position() -> None:
    lineage = (ColumnLineage(name=DAY, sources=(SourceColumn(read=0, path=(DAY,)),)),)
    reads, target = (observed(CALENDAR, DAY),), observed(ASSET, DAY)
    submit(
        Statement(
            [ObservedWrite(engine=Engine(name="test"), target=target, reads=reads, lineage=lineage)]
        )
    )


@dg.definitions
def defs():
    contracts = Path(__file__).parent / "contracts"
    return govern(dg.Definitions(assets=[ledger, position]), contracts, role_consistency=True)
