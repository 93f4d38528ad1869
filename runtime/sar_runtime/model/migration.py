"""Bring the description of a released format to the present one. Graphs are never changed."""

from typing import Any

from sar_runtime.model.threshold import Threshold


def migrate(fields: dict[str, Any]) -> dict[str, Any]:
    """The parsed JSON as this version would have written it. `format_version` stays the file's.

    A field that an older format lacks and that is not set here has a default for "not recorded".
    """
    if fields["format_version"] == 1:
        chip, threshold = fields["chip"], fields["threshold"]
        fields = fields | {
            # It took a grey level for a decibel.
            "chip": chip | {"db_range": 255} if chip["scale"] == "db" else chip,
            "saturates": fields.get("precision") == "int8",
            "trained_on": None,
            "calibrated_on": None,
            # A field threshold left no mark, so only a plain export is of its checkpoint's.
            "lineage": Threshold(**threshold | {"scores": tuple(threshold["scores"])}).fingerprint,
        }
    return fields
