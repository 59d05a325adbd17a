"""python -m bench.shapes JOB: what open shapes cost. Each job needs a process of its own, since it measures memory."""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
import onnx
import onnxruntime as ort
import typer

import hexglass
from bench.models import MINILM
from bench.worker import mib
from hexglass.model.hub import local_path
from hexglass.model.signature import Array
from hexglass.running.agreement import compare_outputs

app = typer.Typer()


def sqnr(actual: Array, expected: Array) -> float:
    (comparison,) = compare_outputs([{"y": actual}], [{"y": expected}], 0)
    return comparison.sqnr_db if comparison.sqnr_db is not None else -np.inf


@contextmanager
def reported() -> Iterator[Path]:
    """A path for the option report_path. Afterwards it prints who has answered, the compiles and the peak of memory."""
    with tempfile.TemporaryDirectory(prefix="hexglass-bench-") as scratch:
        yield (path := Path(scratch, "report.json"))
        report = json.loads(path.read_bytes())
    status, compiles = report["status"], sum(region["compiles"] for region in report["regions"])
    print(f"{status['npu_runs']} runs on the NPU and {status['cpu_runs']} on the CPU, after {compiles} compiles")
    print(f"{status['padded_share']:.0%} padding; peak {mib('VmHWM'):.0f} MiB")
    for shape in (shape for region in report["regions"] for shape in region["shapes"][:8]):
        cycles = sum(each["estimate"]["cycles"] for each in shape["partitions"] if each["estimate"])
        print(f"  {[each['shape'] for each in shape['inputs'][:3]]}: {cycles:,} cycles")


def _of_rows(body: str, rows: int | str = "n") -> onnx.ModelProto:
    graph = f"g (float[{rows},8] x) => (float[{rows},8] y) {{ {body} }}"
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}')


@app.command()
def overhead() -> None:
    """Times one Neg with a fixed shape, and with an open one."""
    runs = 50
    sessions = [hexglass.session(_of_rows("y = Neg(x)", rows)) for rows in (1, "n")]
    feed = {"x": np.random.default_rng(0).standard_normal((1, 8), np.float32)}

    def microseconds(session: ort.InferenceSession) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            session.run(None, feed)
        return (time.perf_counter() - start) / runs * 1e6

    fixed, symbolic = np.min([list(map(microseconds, sessions)) for _ in range(60)], axis=0)
    print(f"A run takes {fixed:.0f} microseconds with a fixed shape, and {symbolic:.0f} with an open one")


@app.command()
def thousand(strict: Annotated[bool, typer.Option(help="Disable CPU fallback.")] = False) -> None:
    """Runs 1,000 shapes of a model that cannot be padded, and prints the resident MiB after every 200."""
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", f"{strict:d}")
    session, random = hexglass.session(_of_rows("y = Softmax<axis=0>(x)"), settings), np.random.default_rng(0)
    for rows in range(1, 1001):
        session.run(None, {"x": random.standard_normal((rows, 8), np.float32)})
        if rows % 200 == 0:
            print(rows, f"{mib('VmRSS'):.0f} MiB", hexglass.status(session)["npu_runs"], "on the NPU")


@app.command()
def service(file: str = "model.onnx", requests: int = 50) -> None:
    """MiniLM serves requests of 4 to 128 tokens, in batches of 1 to 8."""
    path, random = local_path(f"hf://{MINILM}/onnx/{file}"), np.random.default_rng(0)
    answers = []
    with reported() as report_path:
        session = hexglass.session(path, soc_model=77, report_path=report_path)
        for _ in range(requests):
            batch, tokens = random.integers(1, 9), random.integers(4, 129)
            mask = (np.arange(tokens) < random.integers(tokens // 2, tokens + 1, (batch, 1))).astype(np.int64)
            ids = random.integers(1000, 20000, mask.shape) * mask
            feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}
            answers.append((feed, session.run(None, feed)[0]))
        del session
    cpu = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    print(f"The worst answer has {min(sqnr(answer, cpu.run(None, feed)[0]) for feed, answer in answers):.1f} dB")


if __name__ == "__main__":
    app()
