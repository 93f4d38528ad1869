"""OpenVINO, set up for the latency of one chip."""

import sys
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from sar_runtime.backends.base import Backend, Settings
from sar_runtime.chips import Floats
from sar_runtime.errors import BackendError
from sar_runtime.model_file import ModelFile
from sar_runtime.probes import PROBED_OUTPUTS

_CONVERTER = "openvino.tools.ovc"


def _import_openvino() -> Any:
    """OpenVINO without its model converter, which sends a telemetry event when it is imported."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(_CONVERTER, None)
    try:
        import openvino
    finally:
        if modules[_CONVERTER] is None:
            del modules[_CONVERTER]
    return openvino


class OpenVino(Backend):
    def __init__(self, model: ModelFile, settings: Settings) -> None:
        # Static shapes compile to faster code, so a dynamic batch becomes a batch of one.
        super().__init__(model, [1])
        openvino = _import_openvino()
        core = openvino.Core()
        chosen = dict(settings.provider_options)
        device = chosen.pop("device", "CPU")
        if device != "CPU" and not any(name.startswith(device) for name in core.available_devices):
            raise BackendError(f"it finds no {device}, only {', '.join(core.available_devices)}")

        # Unless told, OpenVINO computes in bfloat16 or FP16 wherever the hardware can.
        config = {"PERFORMANCE_HINT": "LATENCY", "EXECUTION_MODE_HINT": "ACCURACY"}
        hardware = core.get_property(device, "FULL_DEVICE_NAME").strip()
        if device == "CPU":
            config |= {
                "INFERENCE_PRECISION_HINT": "f32",
                "INFERENCE_NUM_THREADS": str(settings.threads),
                "NUM_STREAMS": "1",
                # Two pinned processes would share the same cores.
                "ENABLE_CPU_PINNING": "NO",
            }
            hardware += f", {settings.threads_text}"
        self.device = f"{hardware}, OpenVINO {openvino.__version__.partition('-')[0]}"

        def compile_graph(outputs: Sequence[str]) -> _Request:
            graph = core.read_model(model.content)
            graph.reshape([self._sizes[0], *self._chip_shape])
            for result in graph.get_results():
                if result.output(0).get_names().isdisjoint(outputs):
                    graph.remove_result(result)
            return _Request(core.compile_model(graph, device, config | chosen))

        # OpenVINO computes every output that a graph has, so a decision gets a graph of its own.
        self._decision = compile_graph(PROBED_OUTPUTS)
        self._whole = cache(partial(compile_graph, model.description.outputs))

    def _run(self, chips: Floats, outputs: Sequence[str]) -> list[Floats]:
        lean = all(name in self._decision.outputs for name in outputs)
        return (self._decision if lean else self._whole()).run(chips, outputs)

    def _release(self) -> None:
        del self._decision, self._whole


class _Request:
    """`infer` converts and copies every output. Views of the request's tensors cost nothing."""

    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()
        self._input = self._request.get_input_tensor().data
        self.outputs = {
            name: self._request.get_tensor(port).data
            for port in compiled.outputs
            for name in port.get_names()
        }

    def run(self, chips: Floats, outputs: Sequence[str]) -> list[Floats]:
        self._input[:] = chips
        self._request.infer(share_outputs=True)
        return [self.outputs[name].copy() for name in outputs]
