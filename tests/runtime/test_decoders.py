"""Generation loops, as applications write them."""

import dataclasses
import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from generation import GrowingCache, converse, on_cpu, sqnr

import hexglass
from bench import decoders

SIZES = dataclasses.replace(decoders.TINY, positions=8192)
FORMS = {"stock": decoders.stock, "genai": decoders.genai}
TURNS = [[5, 17, 99, 3, 250, 8], [7, 7, 31, 120, 64]]


def masks_compiled(report):
    [region] = report["regions"]
    shapes = [{each["name"]: each["shape"] for each in shape["inputs"]} for shape in region["shapes"]]
    return [(shape["input_ids"][1], shape["attention_mask"][1]) for shape in shapes]


@pytest.mark.parametrize("fallback", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_a_growing_cache_is_compiled_only_for_a_new_bucket(npu, form, fallback):
    decoder = FORMS[form](SIZES)
    session = npu.session(decoder, fallback=fallback)
    ours, theirs = GrowingCache(session), GrowingCache(on_cpu(decoder))
    assert min(converse(ours, theirs, TURNS, 30)) > 35
    assert all(sqnr(ours.pasts[name], past) > 35 for name, past in theirs.pasts.items())
    assert masks_compiled(npu.report) == [(6, 6), (1, 64), (16, 64), (1, 128)]
    assert hexglass.status(session)["cpu_runs"] == 0


def test_a_second_conversation_and_a_prompt_that_is_padded_on_the_left(npu):
    decoder = decoders.stock(SIZES)
    session = npu.session(decoder)
    for prompt in [1, 2, 3], [4, 5, 6, 7, 8], [9, 10, 11, 12]:
        assert min(converse(GrowingCache(session), GrowingCache(on_cpu(decoder)), [prompt], 2)) > 35
    assert masks_compiled(npu.report) == [(3, 3), (1, 64), (16, 16)]
    ours, theirs = GrowingCache(session), GrowingCache(on_cpu(decoder))
    for tokens, mask in ([0, 0, 4, 5, 6], np.int64([[0, 0, 1, 1, 1]])), ([7], None):
        assert sqnr(ours.step(tokens, mask), theirs.step(tokens, mask)) > 35


class SharedCache:
    """As in onnxruntime-genai: each present is bound to the memory of its past, and only the mask grows."""

    def __init__(self, session, capacity):
        self.session, self.held = session, 0
        names = [value.name for value in session.get_inputs() if value.name.startswith("past")]
        # The spare rows are nobody's answer.
        self.pasts = {name: np.full((1, SIZES.kv_heads, capacity, SIZES.head_size), np.nan, "f") for name in names}

    def step(self, tokens):
        tokens = np.atleast_2d(tokens).astype(np.int64)
        for cache in self.pasts.values():
            cache[:, :, self.held : self.held + tokens.shape[1]] = 0
        self.held += tokens.shape[1]
        binding = self.session.io_binding()
        binding.bind_cpu_input("input_ids", tokens)
        binding.bind_cpu_input("attention_mask", np.ones((1, self.held), np.int64))
        binding.bind_output("logits")
        for name, cache in self.pasts.items():
            value = ort.OrtValue.ortvalue_from_numpy(cache)
            binding.bind_ortvalue_input(name, value)
            binding.bind_ortvalue_output(name.replace("past_key_values", "present"), value)
        self.session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()


def test_a_token_costs_what_a_shared_cache_holds(tmp_path):
    decoder, cycles = decoders.genai(SIZES), []
    for capacity in 64, 8192:
        path = tmp_path / f"{capacity}.json"
        session = hexglass.session(decoder, soc_model=77, report_path=path)
        ours = SharedCache(session, capacity)
        assert min(converse(ours, GrowingCache(on_cpu(decoder)), TURNS, 4)) > 35
        assert hexglass.status(session)["cpu_runs"] == 0
        assert all(np.isnan(cache[:, :, ours.held :]).all() for cache in ours.pasts.values())
        report = json.loads(path.read_bytes())
        assert masks_compiled(report) == [(6, 6), (1, 64), (16, 64)]
        cycles.append(report["regions"][0]["shapes"][1]["partitions"][0]["estimate"]["cycles"])
    assert cycles[1] == cycles[0] > 0


@pytest.mark.parametrize("length", ["capacity", 48])
def test_a_present_with_memory_of_its_own_is_the_cpus(npu, length):
    decoder = decoders.genai(SIZES, past=length, total="total")
    for output in decoder.graph.output[1:]:
        output.CopyFrom(onnx.helper.make_value_info(output.name, decoder.graph.input[2].type))
    session = npu.session(decoder)
    for tokens, held in (3, 0), (1, 3), (1, 4), (4, 5), (1, 47):
        feed = decoders.feeds(decoder, SIZES, tokens, held, capacity=48)
        feed["attention_mask"] = feed["attention_mask"][:, : held + tokens]
        for actual, expected in zip(session.run(None, feed), on_cpu(decoder).run(None, feed), strict=True):
            assert actual.shape == expected.shape
            assert sqnr(actual, expected) > 35
    assert [tokens for tokens, _ in masks_compiled(npu.report)].count(1) == 1
