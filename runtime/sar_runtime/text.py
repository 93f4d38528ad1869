"""Text for people, in which a user's names stay text."""

MOSTLY_UNKNOWN = (
    "most of these chips are unknown. If they should be known, sar-calib diagnose finds out "
    "whether they differ from the training chips in direction, mirroring, size or scale"
)


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
