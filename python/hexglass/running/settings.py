"""ONNX Runtime's session options for a Model."""

import onnxruntime as ort

from hexglass.model.loading import Model

LOG_ONLY_ERRORS, LOG_ONLY_FATAL = 3, 4


def session_options(model: Model, *, cpu_fallback: bool = True) -> ort.SessionOptions:
    options = ort.SessionOptions()
    if model.folder:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(model.folder))
    if model.is_precompiled and model.files:
        # Its binaries are looked for beside this.
        options.add_session_config_entry("ep.context_file_path", str(model.files[0].absolute()))
    if not cpu_fallback:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return options


def unoptimised_options(model: Model, *, cpu_fallback: bool = True) -> ort.SessionOptions:
    """Session options under which a preoptimised model reaches the plugin as it is."""
    options = session_options(model, cpu_fallback=cpu_fallback)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options
