import unittest

import cart


class CartTest(unittest.TestCase):
    def test_an_empty_cart_is_free(self):
        assert cart.total([], "DE") == 0

    def test_tax_is_added(self):
        assert cart.total([{"price": 10, "count": 1}], "FR") == 12
