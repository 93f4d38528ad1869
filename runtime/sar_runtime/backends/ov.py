"""OpenVINO, set up for the latency of one chip."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from sar_runtime.backends.base import Backend, BackendSettings
from sar_runtime.backends.saturation import saturates_here
from sar_runtime.chips import Floats
from sar_runtime.errors import BackendError
from sar_runtime.model.runnable import Runnable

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
    def __init__(
        self, model: Runnable, settings: BackendSettings, exact: bool | None = None
    ) -> None:
        openvino = _import_openvino()
        core = openvino.Core()
        chosen = dict(settings.provider_options)
        device = chosen.pop("device", "CPU")
        # Other devices need static shapes, so there a dynamic batch becomes a batch of one.
        super().__init__(model, [] if device == "CPU" else [1])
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
            if exact is None:
                exact = saturates_here(model, partial(OpenVino, model, settings))
            if exact:
                config["LP_TRANSFORMS_MODE"] = "NO"  # Round as the graph says, but compute in FP32.
            hardware += f", {settings.threads_text}"
        self.device = f"{hardware}, OpenVINO {openvino.__version__.partition('-')[0]}"

        def request(batch: int, outputs: Sequence[str]) -> Any:
            graph = core.read_model(model.content)
            graph.reshape([batch, *self._chip_shape])
            for result in graph.get_results():
                if result.output(0).get_names().isdisjoint(outputs):
                    graph.remove_result(result)
            return core.compile_model(graph, device, config | chosen).create_infer_request()

        self._general = request(self.sizes[0] if self.sizes else -1, model.outputs)
        # Static shapes compile to faster code, and OpenVINO computes every output that a graph
        # has. So beside a dynamic graph, one chip's decision gets a graph of its own.
        self._decision = self._general if self.sizes else request(1, model.probed)
        # `infer` converts and copies every output. Views of the request's tensors cost nothing.
        self._input = self._decision.get_input_tensor().data
        self._outputs = {name: self._decision.get_tensor(name).data for name in model.probed}

    def _run(self, chips: Floats, outputs: Sequence[str]) -> list[Floats]:
        if len(chips) == len(self._input) and all(name in self._outputs for name in outputs):
            self._input[:] = chips
            self._decision.infer(share_outputs=True)
            return [self._outputs[name].copy() for name in outputs]
        answers = self._general.infer([chips], share_outputs=True)
        return [answers[name].copy() for name in outputs]

    def _release(self) -> None:
        del self._input, self._outputs, self._decision, self._general
