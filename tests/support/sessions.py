"""Sessions with entries in their config, here or in a process of their own."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort

import hexglass

WRITES = {"ep.context_enable": 1}
STRICT = {"session.disable_cpu_ep_fallback": 1}

_APPLICATION = """
import importlib, json, sys
import numpy as np, onnxruntime as ort
ep = importlib.import_module(sys.argv[1])
ort.register_execution_provider_library(ep.get_ep_name(), ep.get_library_path())
devices = [d for d in ort.get_ep_devices() if d.ep_name == ep.get_ep_name()]
for job in json.loads(sys.argv[2]):
    options = ort.SessionOptions()
    for key, value in job["entries"].items():
        options.add_session_config_entry(key, str(value))
    options.add_provider_for_devices(devices, {"backend_path": ep.get_qnn_htp_path(), **job["options"]})
    session = ort.InferenceSession(job["model"], options, enable_fallback=0)
    if job.get("inputs"):
        np.savez(job["outputs"], *session.run(None, dict(np.load(job["inputs"]))))
"""


def open_session(model, entries=(), **options):
    settings = ort.SessionOptions()
    for key, value in dict(entries).items():
        settings.add_session_config_entry(key, str(value))
    return hexglass.session(model, settings, **options)


def run_application(provider, jobs):
    """The same lines for `hexglass` as for `onnxruntime_qnn`."""
    command = [sys.executable, "-c", _APPLICATION, provider, json.dumps(jobs, default=str)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def saved(proto, path):
    path.parent.mkdir(exist_ok=True)
    onnx.save(proto, path)
    return path


def assert_like_cpu(outputs, proto, feed, atol=0.01):
    expected = ort.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"]).run(None, feed)
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=0.01, atol=atol)


def context_nodes(path):
    """The attributes of each EPContext node, and its name."""
    nodes = [node for node in onnx.load(path).graph.node if node.op_type == "EPContext"]
    return [
        {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute} | {"name": node.name} for node in nodes
    ]
