"""Tell the rename that ends an upload from one that files a judged chip away."""

import re

from sar_runtime.chips import is_litter
from sar_runtime.chips.folders import has_chip_suffix

_WORD = re.compile(r"[^\W_]+")
_UNFINISHED = re.compile(r"te?mp|part|load|incom|progress|pending|staging|transfer|writing")


def delivers(old: str, new: str) -> bool:
    """Whether a file that is renamed from `old` to `new` has only now got its name.

    A reader that renames each judged file must not get it back for ever, so a name that only
    gains something is never a delivery.
    """
    if is_litter(old):
        return True
    if has_chip_suffix(old) != has_chip_suffix(new):
        return has_chip_suffix(new)
    old, new = old.lower(), new.lower()
    shortened = len(new) < len(old) and set(_WORD.findall(new)) <= set(_WORD.findall(old))
    return shortened or any(mark not in new for mark in _UNFINISHED.findall(old))
