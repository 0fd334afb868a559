"""What the agent writes. An edit is a file, the text to replace, and what takes its place."""

import struct
import zlib

ROUNDING = [
    (
        "money.py",
        "",
        '''"""Money is counted in whole cents, since floats cannot hold 0.1."""


def to_cents(price):
    return round(price * 100)


def from_cents(cents):
    return round(cents) / 100
''',
    ),
    ("cart.py", "TAX_RATES =", "from money import from_cents, to_cents\n\nTAX_RATES ="),
    (
        "cart.py",
        """    amount = 0
    for item in items:
        amount += item["price"] * item["count"]
    return amount
""",
        """    return sum(to_cents(item["price"]) * item["count"] for item in items)
""",
    ),
    (
        "cart.py",
        "return subtotal(items) * (1 + TAX_RATES[country])",
        "return from_cents(subtotal(items) * (1 + TAX_RATES[country]))",
    ),
    (
        "test_money.py",
        "",
        """import unittest

import cart


class MoneyTest(unittest.TestCase):
    def test_no_cent_is_lost(self):
        items = [{"price": 0.1, "count": 1}, {"price": 0.2, "count": 1}]
        assert cart.total(items, "US") == 0.3
""",
    ),
]
ROUNDING_REPORT = """\
The total is now right to the cent.

Prices were added as floats, in which `0.1 + 0.2` is not `0.3`.

- **`money.py`** is new, and converts to and from whole cents.
- **`cart.py`** adds in cents, and rounds once, after tax.
- **`test_money.py`** covers the case that went wrong."""

DISCOUNT_FAULT = "    return amount - CODES.get(code, 0)\n"
DISCOUNT_FIX = ("discounts.py", DISCOUNT_FAULT, "    return max(0, amount - CODES.get(code, 0))\n")
DISCOUNTS = [
    (
        "discounts.py",
        "",
        'CODES = {"WELCOME": 5}\n\n\ndef discounted(amount, code):\n' + DISCOUNT_FAULT,
    ),
    (
        "test_discounts.py",
        "",
        """import unittest

from discounts import discounted


class DiscountTest(unittest.TestCase):
    def test_a_code_takes_its_amount_off(self):
        self.assertEqual(discounted(20, "WELCOME"), 15)

    def test_no_cart_costs_less_than_nothing(self):
        self.assertEqual(discounted(3, "WELCOME"), 0)
""",
    ),
]

DARK_THEME = [
    (
        "style.css",
        "  --page: #fbfaf5;\n  --ink: #20261f;\n  --accent: #2f6b3a;\n",
        "  color-scheme: dark;\n  --page: #141a14;\n  --ink: #e9efe6;\n  --accent: #8fd69b;\n",
    )
]


def chart(width=600, height=320):
    """Draw a bar chart, as a PNG."""
    shares = (0.3, 0.45, 0.4, 0.65, 0.85)
    paper, ink = b"\xf4\xf3\xf8", b"\x53\x42\xd6"
    margin = width // len(shares) // 6

    def row(y):
        bars = (ink if height - y < height * share else paper for share in shares)
        return b"\0" + b"".join(paper * margin + bar * 4 * margin + paper * margin for bar in bars)

    def chunk(kind, data):
        checksum = struct.pack(">I", zlib.crc32(kind + data))
        return struct.pack(">I", len(data)) + kind + data + checksum

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(map(row, range(height)))))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")
