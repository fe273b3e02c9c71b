"""Parse numbers and dates that are stored as text, and infer whether a text column holds them.

`infer_text_kind` is the only entry point to the heuristics and their regular expressions. `parse_number` and
`parse_iso_datetime` convert single values once the kind is known.
"""

from __future__ import annotations

import datetime as dt
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

#: Spellings of a missing value that CSV readers agree on, in lower case.
_MISSING_MARKERS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"})
_PLACEHOLDER_CHARACTERS = "?.*_-\u2013\u2014"
_BOOLEANS = {"false": False, "true": True}

_PLAIN_NUMBER = re.compile(r"[+-]?(((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?)", re.I)
#: An unsigned number in any locale's format.
_FORMATTED_NUMBER = re.compile(r"[.,]?\d+([\s.,'\u2019_]+\d+)*(e[+-]?\d+)?", re.I)
#: A version or an IP address: three or more dotted fields that are not groups of thousands.
_DOTTED_CODE = re.compile(r"(?!\d{1,3}(\.\d{3})+$)\d+(\.\d+){2,}")
_TOKEN = re.compile(r"\d+|[^\W\d_]+")

_SIGN_CHARACTERS = "+-\u2212()%\u00a0\u202f "
_COMPARISON_CHARACTERS = "<>=~\u2264\u2265 "
_UNIT_CHARACTERS = "0/:,()%'\"\u00b0\u00b1\u00b2\u00b3\u00a0\u202f "
_CURRENCY_CODES = frozenset(
    "aud brl cad chf cny czk dkk eur gbp hkd inr jpy kr krw mxn nok nzd pln rs rub sek sgd usd zar".split()  # noqa: SIM905
)
# `calendar` gives these names in the process's locale, but data files do not follow it.
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH_TOKENS = frozenset({"sept", *_MONTHS, *(month[:3] for month in _MONTHS)})
_IGNORED_DATE_TOKENS = frozenset(
    {"st", "nd", "rd", "th", "of", "de", "\u5e74", "\u6708", "\u65e5", *_WEEKDAYS}
    | {weekday[:3] for weekday in _WEEKDAYS}
)

#: A column holds numbers or dates if these outnumber its other distinct values by more than this ratio.
_MIN_RATIO = 10
#: Up to this many distinct quantities, such as "36 months" and "60 months", work as categories.
_MAX_QUANTITY_CATEGORIES = 10
#: A column of quantities repeats a few units. With more, its values are codes or addresses.
_MAX_UNIT_COUNT, _MIN_VALUES_PER_UNIT = 12, 4

_CATEGORY_ADVICE = "If these are categories, use a category dtype or list the column in categorical_features."


def is_missing_marker(text: str) -> bool:
    return text.strip().lower() in _MISSING_MARKERS


def parse_number(text: str) -> int | float | None:
    """Parse `text` as a number or a boolean, or return None. Integers are exact at any size."""
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return _BOOLEANS.get(text.strip().lower())


def parse_iso_datetime(text: str) -> dt.datetime | None:
    """Parse ISO 8601 text, or return None. A month, such as "2019-03", is its first day."""
    text = text.strip()
    is_month = len(text) == 7 and text.startswith(("19", "20")) and text[4] == "-"
    try:
        return dt.datetime.fromisoformat(f"{text}-01" if is_month else text)
    except ValueError:
        return None


def infer_text_kind(column_names: Mapping[str, str], has_numbers: bool) -> str:
    """Infer the kind of a text feature: "number", "datetime", "datetime_utc" or "text".

    Parameters
    ----------
    column_names : mapping
        Each distinct text value, and the name of a column that has it, for error messages.
    has_numbers : bool
        Whether another table has numbers in the same feature.

    Raises
    ------
    ValueError
        If the values are numbers, quantities or dates that cannot be converted without a guess or a loss.
    """
    texts: dict[str, list[str]] = defaultdict(list)
    for text in column_names:
        texts[_classify_text(text.strip())].append(text)
        if _MIN_RATIO * len(texts["word"]) >= len(column_names) + 1:
            return "text"
    ignored_count = len(texts["missing"]) + len(texts["placeholder"])
    value_count = len(column_names) - ignored_count + has_numbers

    def is_dominant(count: int) -> bool:
        return count > _MIN_RATIO * (value_count - count)

    def make_error(content: str, problem: str, conversion: str, *examples: str) -> ValueError:
        quoted = " and ".join(repr(str(example)) for example in examples)
        return ValueError(
            f"Found {content} stored as text in {column_names[examples[0]]}, where {quoted} {problem}. "
            f"{conversion}. {_CATEGORY_ADVICE}"
        )

    def find_invalid(*valid_classes: str) -> str | None:
        """Return an example from the smallest class of the other values: an outlier, if there is one."""
        invalid = [values for name, values in texts.items() if name not in (*valid_classes, "missing")]
        return min(((len(values), min(values)) for values in invalid if values), default=(0, None))[1]

    number_count = len(texts["number"]) + len(texts["formatted_number"]) + has_numbers
    if is_dominant(number_count):
        conversion = (
            "Convert the column to numbers (CSV readers have options for missing values, decimal commas "
            "and thousands)"
        )
        if example := find_invalid("number", "formatted_number") or find_invalid("number"):
            raise make_error("numbers", "is not a plain number", conversion, example)
        first_texts: dict[str, str] = {}  # `hex` distinguishes 0.0 from -0.0, which rounding produces.
        for text in sorted(texts["number"]):
            if (first_text := first_texts.setdefault(float(text).hex(), text)) != text:
                raise make_error("numbers", "are the same float64", conversion, first_text, text)
        return "number"
    iso_count = len(texts["datetime"]) + len(texts["datetime_utc"])
    date_count = iso_count + len(texts["formatted_date"])
    # Two dates have one possible split, which categories find too.
    if is_dominant(date_count) and (iso_count or date_count > 2):
        conversion = (
            "Convert the column to dates, with pandas.to_datetime(column, format=...) or Polars' "
            "str.to_datetime(format)"
        )
        if example := find_invalid("datetime", "datetime_utc"):
            raise make_error("dates", "is not an ISO 8601 date", conversion, example)
        if texts["datetime"] and texts["datetime_utc"]:
            examples = min(texts["datetime"]), min(texts["datetime_utc"])
            raise make_error("dates", "differ in having a time zone", conversion, *examples)
        return "datetime_utc" if texts["datetime_utc"] else "datetime"
    quantity_count = number_count + len(texts["quantity"])
    if is_dominant(quantity_count) and quantity_count > _MAX_QUANTITY_CATEGORIES:
        unit_count = len(
            {_FORMATTED_NUMBER.sub("0", text.strip()).lstrip("+-") for text in texts["quantity"]}
        )
        if unit_count <= min(_MAX_UNIT_COUNT, quantity_count / _MIN_VALUES_PER_UNIT):
            conversion = (
                "Convert the column to numbers in one unit, for example with str.removesuffix and a cast to "
                "float, or to durations"
            )
            raise make_error("quantities", "is not a plain number", conversion, min(texts["quantity"]))
    return "text"


def _classify_text(text: str) -> str:
    """Classify one stripped value. A "word" is any text that is not a number, quantity or date."""
    if text.lower() in _MISSING_MARKERS:
        return "missing"
    if not text.strip(_PLACEHOLDER_CHARACTERS):
        return "placeholder"
    if _PLAIN_NUMBER.fullmatch(text):
        return "number"
    # `fromisoformat` takes any character before the time, so it would read the code "2019-03-14-01".
    if (len(text) <= 10 or "T" in text or " " in text) and not text.isdigit():  # noqa: SIM102
        if timestamp := parse_iso_datetime(text):
            return "datetime_utc" if timestamp.tzinfo else "datetime"
    template, number_count = _FORMATTED_NUMBER.subn("0", text)
    if not number_count:
        return "word"
    if _is_formatted_date(text):
        return "formatted_date"
    if _DOTTED_CODE.fullmatch(text):
        return "word"
    template = "".join(character for character in template if unicodedata.category(character) != "Sc")
    if template.lstrip(_SIGN_CHARACTERS).rstrip("%).\u00a0\u202f ") == "0":
        return "formatted_number"
    return "quantity" if _is_quantity(text, template) else "word"


def _is_quantity(text: str, template: str) -> bool:
    """Whether `text` is a number with a unit, a duration or a time of day.

    `template` is `text` with "0" for each number and without currency symbols.
    """
    prefix, _, suffix = template.lstrip(_SIGN_CHARACTERS).partition("0")
    if prefix in ("P", "PT"):  # An ISO 8601 duration, unless it is a code such as "P12".
        return suffix.endswith(tuple("YMWDHS"))
    has_currency = prefix.strip(". ").lower() in _CURRENCY_CODES or "$" in text
    if prefix.strip(_COMPARISON_CHARACTERS) and not has_currency:
        return False
    if len(suffix) == 1 and suffix.isupper() and text[:-1].isdigit():  # "12K", but not the seat "12A".
        return suffix in "KLMVW"
    if text.startswith("0") and text[1:2].isalnum() and not set(text) & set(":./"):  # A zero-padded code.
        return False
    if "/" in suffix and not suffix.strip("0/"):  # "120/80", but not the case number "1234/2019".
        return max(map(len, text.split("/"))) <= 3
    unit = f"{suffix} ".replace(". ", " ")  # An abbreviation, but not the extension in "12.jpg".
    return all(character.isalpha() or character in _UNIT_CHARACTERS for character in unit)


def _is_formatted_date(text: str) -> bool:
    """Whether `text` is a day, a month or a quarter in a common format, with or without a time."""
    tokens = [token for token in _TOKEN.findall(text.lower()) if token not in _IGNORED_DATE_TOKENS]
    if len(tokens) > 3 and ":" not in text and tokens[-1] not in ("am", "pm"):
        return False
    fields = tokens[:3]
    numbers = [field for field in fields if field.isdecimal()]
    words = [field for field in fields if not field.isdecimal()]
    if len(words) > 1 or any(len(number) not in (1, 2, 4) for number in numbers):
        return False
    years = [number for number in numbers if len(number) == 4]
    if len(years) > 1 or not all(1800 <= int(year) < 2200 for year in years):
        return False
    if words:
        # The last test accepts a month's name in any language, as in "14 mars 2019".
        is_day_month_year = len(fields) == 3 and fields[2] in years and len(fields[1]) > 2
        return words[0] in _MONTH_TOKENS or (bool(years) and words[0] == "q") or is_day_month_year
    if len(numbers) == 2:
        month = int(min(numbers, key=len))
        return bool(years) and 1 <= month <= 12 and not set(text) & set(".,")
    if len(numbers) != 3 or not set(text) & set("/-.\u5e74") or ":" in text.split()[0][:6]:
        return False
    if not years and "/" not in text and set(map(len, numbers)) != {2}:  # A version, such as "3.11.10".
        return False
    first, second, third = numbers
    for year, month_text, day in ((first, second, third), (third, first, second), (third, second, first)):
        with suppress(ValueError):
            if len(year) > 1 and dt.date(2000, int(month_text), int(day)):
                return True
    return False
