"""Counts as a person would write them."""


def counted(count: int, noun: str) -> str:
    """Such as "1 photo", "1,200 photos" or "3 classes"."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"
