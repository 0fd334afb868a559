"""What a cart costs."""

TAX_RATES = {"DE": 0.19, "FR": 0.2, "US": 0.0}


def subtotal(items):
    """Add up the price of each item, times its count."""
    amount = 0
    for item in items:
        amount += item["price"] * item["count"]
    return amount


def total(items, country):
    """Add the country's tax to the subtotal."""
    return subtotal(items) * (1 + TAX_RATES[country])
