"""Bring the description of a released format to the present one. Graphs are never changed."""

from typing import Any


def migrate(fields: dict[str, Any]) -> dict[str, Any]:
    """The parsed JSON as this version would have written it. `format_version` stays the file's.

    A field that an older format lacks and that is not set here has a default for "not recorded".
    """
    if fields["format_version"] == 1:
        fields = fields | {"saturates": fields.get("precision") == "int8"}
    return fields
