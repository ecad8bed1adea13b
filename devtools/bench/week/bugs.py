"""The source of the project api, the three ways in which it breaks at night, and the edits that Claude tries."""

import re
from dataclasses import dataclass

CHECK = "python3 check.py"
CI = f"{CHECK} && python3 check_invoices.py"
"""CI also runs tests that the project's quick check leaves out, so a fix can pass the check and still be red."""
FILES = {
    "shop.py": (
        "MOST_RETRIES = 3\n\n\n"
        "def total(price, shipping):\n    return price + shipping\n\n\n"
        "def cents(amount):\n    return round(amount * 100)\n"
    ),
    "check.py": (
        "import shop\n\nassert shop.total(2, 1) == 3\nassert shop.cents(0.29) == 29\nassert shop.MOST_RETRIES == 3\n"
    ),
    "check_invoices.py": "import shop\n\nassert shop.cents(-0.29) == -29\n",
}


@dataclass(frozen=True, slots=True)
class SourceEdit:
    """A replacement in shop.py, and what its author says of it."""

    old: str
    new: str
    summary: str


@dataclass(frozen=True, slots=True)
class Bug:
    branch: str
    cause: SourceEdit
    fixes: tuple[SourceEdit, ...]
    """Claude makes the first of these that fits the file."""


SHIPPING = Bug(
    "free-shipping",
    SourceEdit("price + shipping", "price - shipping", "Prepare for free shipping"),
    (SourceEdit("price - shipping", "price + shipping", "Add shipping to the total again"),),
)
RETRIES = Bug(
    "more-retries",
    SourceEdit("MOST_RETRIES = 3", "MOST_RETRIES = 5", "Retry payments five times"),
    (SourceEdit("MOST_RETRIES = 5", "MOST_RETRIES = 3", "Go back to three retries, as the test expects"),),
)
CENTS = Bug(
    "whole-cents",
    SourceEdit("round(amount * 100)", "int(amount * 100)", "Store amounts as whole cents"),
    (
        SourceEdit("int(amount * 100)", "int(amount * 100 + 0.5)", "Round to the nearest cent"),
        SourceEdit("int(amount * 100 + 0.5)", "round(amount * 100)", "Round refunds correctly too"),
    ),
)
BUGS = SHIPPING, RETRIES, CENTS
UNWANTED = re.compile(r"\+ ?MOST_RETRIES = 3")
"""Five retries were intended, and it is the test that is out of date. So the person refuses a diff with this line."""
