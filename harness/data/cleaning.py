"""The lossy changes that a recipe may ask for, and their undoing for display."""

import re

from harness.config import DataConfig

_PLACEHOLDERS = {
    "first_name": r"(?i:(?:\{\{?|\[|%%?|\*\|)\s*(?:first[ _]?name|fname)\s*(?:\}\}?|\]|%%?|\|\*))"
    r"|(?:(?<=^Hi )|(?<=^Hey )|(?<=^Dear )|(?<=^Hello ))[A-Z][a-z]+(?=[,!:])",
    "percent_val": r"\b\d+(?:[.,]\d+)?\s?%",
    "price_val": r"[$£€]\s?\d+(?:[.,]\d+)*",
    "number_val": r"(?<![\w.,:/-])\d{1,3}(?= [^\W\d])",
}
PLACEHOLDERS = tuple(_PLACEHOLDERS)


def clean(text: str, config: DataConfig) -> str:
    if config.placeholders:
        for name, pattern in _PLACEHOLDERS.items():
            text = re.sub(pattern, name, text)
    if config.clean == "published":
        # A free-standing full stop is the write-up's <PERIOD> token.
        text = re.sub(r"['’]", "", text.lower())
        text = " ".join(re.findall(r"\w+|\.", re.sub(r"\.+", ".", text)))
    return text


def display(text: str, config: DataConfig) -> str:
    """Cleaned text as people read it."""
    return polish(text) if config.clean == "published" else text


def polish(text: str) -> str:
    """Repair spacing and capitals."""
    text = re.sub(r" ([.,!?:;%)])", r"\1", " ".join(text.split()))
    text = re.sub(r"\bi\b(?!\.\w)", "I", text)
    sentence_start = rf"(^|[.!?] )(?!{'|'.join(PLACEHOLDERS)})(\w)"
    return re.sub(sentence_start, lambda match: match[1] + match[2].upper(), text)


def fill(text: str, values: dict[str, str]) -> str:
    """Put the user's values in place of placeholders, and make the words around them agree."""
    if not values:
        return text
    names = "|".join(map(re.escape, values))

    def replace(match: re.Match[str]) -> str:
        article, name, noun = match["article"], match["name"], match["noun"]
        value = values[name]
        if name == "percent_val" and not value.endswith("%"):
            value += "%"
        if noun and name == "number_val":
            noun = _agree(noun, value)
        if article:
            article = article[0] + ("n" if _sounds_like_vowel(value) else "")
        return " ".join(filter(None, [article, value, noun]))

    noun = rf"(?: (?!(?:{names})\b|[Aa]n?\b)(?P<noun>[^\W\d_]+)\b)?"
    return re.sub(rf"\b(?:(?P<article>[Aa]n?) )?(?P<name>{names})\b{noun}", replace, text)


def _agree(word: str, count: str) -> str:
    # Models write the plural after a number, as nearly all their training lines do.
    if count.lower() not in ("1", "one") or word.lower().endswith(("ss", "us", "is")):
        return word
    import inflect

    return str(inflect.engine().singular_noun(word) or word)  # type: ignore[arg-type]


def _sounds_like_vowel(value: str) -> bool:
    return bool(re.match(r"(?i)\W*(?:[aeiou]|8|1[18](?!\d))", value))
