"""Tells what the spelling of a name suggests: a column's name, or a value."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_GIVEN_BY_ENGINE = re.compile(r"_c?\d+|col\d+")
_NUMBER_OR_ADDRESS = re.compile(r"^[-+$]?\d[\d\s.:,/+ETZ-]*$|@|://")
_KEY = re.compile(r"\d{5}|\d[^\W\d_]+\d+[^\W\d_]|(?=[^\W_]{0,31}\d)[^\W_]{32}")
_COMMON_WORDS = frozenset(
    """account action address age agent amount amt app area at attribute attributes author avg
    balance batch birth body brand browser by campaign carrier category channel city class client
    cnt code col color colour column comment comments company contact content context corrupt cost
    count country county coupon created currency cust customer data date day days deleted delivery
    department dept desc description detail details device discount distance dob domain dt due
    duration element email employee end error event events extra fee field file first flag format
    from full gender geo gross group has hash header height host hour id ids index info input
    invoice ip is item items key kind label language last lat latitude length level line lines list
    lng locale location lon longitude mail max message meta metadata method metric min minute mode
    model modified month name names net no note notes num number of offset on order orders origin
    os output owner page parent path payload payment percent period phone platform position postal
    postcode price priority product profile properties qty quantity rank rate rating reason record
    ref reference region request response result revenue role row salary sale sales score segment
    sensor seq sequence session shipping shop size sku source ssn start state status store street
    subject sum supplier tag tags target tax team temperature text tier time timestamp title to
    topic total transaction ts type unit units updated uri url user username users uuid val value
    values vendor version volume week weight width year zip zone""".split()  # noqa: SIM905
)


@lru_cache(maxsize=65536)
def words_of(name: str) -> tuple[str, ...]:
    """Split a name into its words and numbers, in lower case.

    >>> words_of("customerID_line2")
    ('customer', 'id', 'line', '2')
    """
    return tuple(word.lower() for word in _WORD.findall(name))


def is_generic(name: str) -> bool:
    """Return whether it is made only of words that any schema may have, and so tells of nobody."""
    words = words_of(name)
    are_common = all(word in _COMMON_WORDS or (len(word) == 1 and word.isalpha()) for word in words)
    return are_common or _GIVEN_BY_ENGINE.fullmatch(name) is not None


def ends_like_a_name(name: str) -> bool:
    """Return whether its last word is a common one, as in `warehouse_id` or `address_line2`."""
    words = words_of(re.sub(r"(?<=[a-z])\d$", "", name))
    return bool(words) and words[-1] in _COMMON_WORDS and not reads_as_value(name)


def reads_as_value(name: str) -> bool:
    """Return whether it is spelled as a number, a date, an address or a key is."""
    return bool(_NUMBER_OR_ADDRESS.search(name) or _KEY.search(name))


def reads_as_phrase(name: str) -> bool:
    """Return whether it is spelled as a person's name or a sentence is."""
    return " " in name.strip() and not (is_generic(name) or ends_like_a_name(name))
