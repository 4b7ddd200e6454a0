"""Numbers that a source writes as other text, and how to get at them."""

import re

_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|CNY|HKD|SGD|INR|BRL|MXN|ZAR"
CURRENCY = rf"[A-Z]{{0,2}}\$|[¢£¥₹₩₽₺₪₫₴₦₱฿€]|{_CODES}|kr\.?|zł|Kč"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
DECIMAL_ADVICE = 'If it is a decimal from Debezium, set the connector\'s decimal.handling.mode to "string"'


def may_be_base64(text: str) -> bool:
    return bool(re.fullmatch(_BASE64, text)) and not re.fullmatch(r"[A-Z]?[a-z]*|\d+", text)


def without_currency(field: str, sign: str, decimal_mark: str) -> str:
    """An expression for the amounts in a text field. It fails on any other sign."""
    changed, into = ("(,.", "-.") if decimal_mark == "," else ("(,", "-")  # the others are deleted
    return f"translate({field}, '{changed}{sign.rstrip('.')}) \u00a0', '{into}')::DOUBLE"


def number_advice(value: object) -> str:
    """For a value that is not a number."""
    if isinstance(value, str) and re.search(r"\d", value) and (sign := re.search(CURRENCY, value)):
        amount = without_currency("FIELD", sign[0], "," if re.search(r",\d\d?(?!\d)", value) else ".")
        return f'. For amounts in {sign[0]}, declare it as text and derive "{amount}"'
    is_encoded = isinstance(value, str) and may_be_base64(value)
    if is_encoded or (isinstance(value, dict) and value.keys() == {"scale", "value"}):
        return f". {DECIMAL_ADVICE}"
    return ""
