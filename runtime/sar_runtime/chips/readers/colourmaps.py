"""Grey levels from a picture that was saved through one of matplotlib's colour maps."""

import base64
import functools
import zlib

import numpy as np

from sar_runtime.chips.layout import Pixels
from sar_runtime.errors import InvalidChipError

NAMES = ("viridis", "plasma", "inferno", "magma", "cividis", "turbo", "jet", "hot", "bone")
MAX_MEDIAN = 176
"""A reversed map has the same colours. It shows in a background near the top of the scale."""
# Each map's red, green and blue at 256 levels, as steps modulo 256, deflated.
_STEPS = (
    "eNrlGEmSGyFMQHucSuWUJ+QFuec619zyn9zy6Wk3aZDQBrQ9M3ZVpiJAohfTQmj1M0CovQ4hAFkIjgzYW1NT2zQxqJtS"
    "548RA6G00gli6bWVXkeDJCPZNuwa1d8EXro26cNhsdAbAK5c+xswmIJgRjRaJ2RaQ6P+q23bbtwxIqurBUVrvOp0Fxqy"
    "n4qGWd3JhEqvAxHBxngrndDeGtosoR/kjMy1c/+yVHVQQBqmukZmotVmKEYlzniLdoCWeBO7P9v+YAOwFfeCb/ZlDbah"
    "s7G/3Nu+xe6EiZFA8gzeLJydxHBIDYk9ikELNwYlcUVUU06jnaFcIvljDkZJ3QhbW5CRsAjX6axTWK25/rp7CQ7I4V3Q"
    "iJlhJ6uOjbjfNj5H9jLRONwgFnHVMm684Q3Iul7jgqJ2f2wKYgIudjmtHwYsYPuvH3aKrL0mLpu1i/KKDyPD9GuN3mPb"
    "Nrsz+zYqbiRpDqRFw2AcWA/yWulN2CHVNRPH0hZIOUCqBZApZJ7F74XP3iK7AzDuXCts7ry69u6CNk34AtCjF35IXSNv"
    "o4b6OlJasBU4LQ3S0uu/Vj11AL3oDwLDgHSeyE8HZqH8H0cGGOp+OAy7+Sj8emV2X3EJYR76f6XYc4OwbWBB1iCCOQDl"
    "iviQe5UPA9JhM03B2kvSWWUSU6BboRmCOw7thsL0AEymo13TONURT+7ceACwx2XdhouGVnmNPGKcZWm7bSTMi0QvlToO"
    "ExoI05zVZTg6k50mxLdDnF9PUpEqpbLPbz6BDp0l2GevuxjemE+7YSceDXBPDyqLXQo/bVGFGtIbfJ75joHfMdVAAGUb"
    "QVR3Hrl9FpoHJUJvQd6KYBZesFDAwmAXwPdgzLn5Iu/76NttlbaCqy0qj622oOiDoYciD8acitKCD11FmqSkFdOrLHIu"
    "ymlJ23bbpyqGuPLZtgui2kpnWEv/2phgEtOoYu6r655dDo0Suwqxoctmz7yBLXvmG8YNIO03wbDhwLcETAG4qcyB4Mf5"
    "0/l8fipth9PTqULJEeqhJdo9bQuZR36FPeYKv3/Bm1bOK1Fhl9jbuUHNhSzZuao46JMATp27VIgwSMzQf7cM6reDGv0e"
    "EBOq+KLGweTa47fzmteX0l5Wbmp69dfL+yDdQZKXdd0ViLoltz+arP37tHDrpu+R+YW0fVXjYHJ8d3uYln5WXu7+9KEG"
    "9gEgvlV0t7783wvYu5tXXu/17yRt/CjU/Ovq/xa8+jQCPJa92f+Y70H66i589ivHO93+17Un/AXa0CS1"
)


def levels(colours: Pixels) -> Pixels | None:
    """H×W levels for H×W×3 8-bit colours, or None unless one map has every colour exactly."""
    missing = np.ma.getmaskarray(colours).any(2)
    codes = _codes(np.asarray(colours))
    for name, table in zip(NAMES, _tables(), strict=True):
        order = np.argsort(table, kind="stable")
        found = order[np.searchsorted(table[order], codes).clip(max=255)]
        if not missing.all() and ((table[found] == codes) | missing).all():
            if np.median(found[~missing]) > MAX_MEDIAN:
                raise InvalidChipError(
                    f"it has the colours of {name}, but is so bright that the map may be "
                    "reversed: save it as grey"
                )
            grey: Pixels = found.astype(np.uint8)
            return np.ma.masked_array(grey, missing) if missing.any() else grey
    return None


@functools.cache
def _tables() -> Pixels:
    steps = np.frombuffer(zlib.decompress(base64.b64decode(_STEPS)), np.uint8)
    return _codes(steps.reshape(-1, 3, 256).cumsum(2, np.uint8).swapaxes(1, 2))


def _codes(colours: Pixels) -> Pixels:
    return np.asarray(colours @ np.array([1 << 16, 1 << 8, 1]))
