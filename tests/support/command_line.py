"""Helpers for the tests that run the `hexglass` command as a user does."""

import json
import subprocess
import sys

import onnx


def hexglass(*arguments, **run_options):
    command = [sys.executable, "-m", "hexglass", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **run_options)


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}')


def save(folder, graph):
    path = folder / "model.onnx"
    onnx.save(parse(graph), path)
    return path
