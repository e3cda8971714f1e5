import html
import re

import pytest
from markdown_it import MarkdownIt

from invaract_dagster.orchestration.markdown import check_description, narrow_paragraphs, reason_in

RENDERER = MarkdownIt().enable(["strikethrough", "table"])


@pytest.mark.parametrize(
    "text",
    [
        "'tags' is array<string>, not array<int>",
        "'_corrupt_record_' and __index__",
        "s3://lake/*/day=*/part~1~~2~~",
        r"`odd name` in C:\lake\_new\*",
        "[a link](elsewhere) ![an image](elsewhere) <b>bold</b> &amp;",
        "# orders",
        "> 3",
    ],
)
def test_a_description_shows_the_text_it_was_given(text):
    description, shown = check_description(text, fix=text), html.escape(text, quote=False)
    expected = f"<p>{shown}</p>\n<p><strong>Fix:</strong> {shown}</p>\n"
    assert RENDERER.render(description) == expected
    assert reason_in(description) == f"{text}\nFix: {text}"
    rendered = html.unescape(RENDERER.render(narrow_paragraphs(text)))
    assert re.sub(r"</?p>|<br />|\s", "", rendered) == text.replace(" ", "")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("No violation of mailing_list@1.0.0.", ["No violation of", "mailing_list@1.0.0."]),
        ("customer_position_daily@1.10.0", ["customer_position_daily", "@1.10.0"]),
        ("processing_calendar.as_of_date", ["processing_calendar.", "as_of_date"]),
        ("s3://lake.invalid/gold/daily_orders", ["s3://lake.invalid/gold/", "daily_orders"]),
        ("x" * 30, ["x" * 25, "x" * 5]),
    ],
)
def test_narrow_text_breaks_between_names(text, lines):
    assert narrow_paragraphs(text).split("  \n") == lines


def test_an_ordinary_message_needs_no_rendering():
    text = "MISSING_INPUT: gold/daily_orders@1.0.0, calendar.as_of_date -> day (and 1 more)"
    assert check_description(text) == text
