"""Turn a checkpoint, or any classifier, into one verified ONNX file."""

import logging
from typing import TYPE_CHECKING

from sar_runtime.lazy import public_names

logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = ["ExportOptions", "Origin", "export", "export_module"]

if TYPE_CHECKING:
    from sar_export.exporting import ExportOptions, export
    from sar_export.importing import Origin, export_module
else:
    __getattr__, __dir__ = public_names(
        __name__,
        {
            "export": "exporting",
            "ExportOptions": "exporting",
            "export_module": "importing",
            "Origin": "importing",
        },
    )
