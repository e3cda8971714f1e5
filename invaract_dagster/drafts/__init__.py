"""Drafts contracts from what a job was seen to do, and merges them into one."""

from invaract_dagster.drafts.draft import Draft, contract_yaml
from invaract_dagster.drafts.drafting import draft_of
from invaract_dagster.drafts.files import read_drafts
from invaract_dagster.drafts.merging import MergeError, merge_drafts

__all__ = ["Draft", "MergeError", "contract_yaml", "draft_of", "merge_drafts", "read_drafts"]
