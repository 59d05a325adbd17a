"""`hexglass tune`, and the option tuning_path."""

import json
from contextlib import nullcontext

import pytest
from command_line import hexglass, strict_json
from graphs import dense, model, normal
from logs import loud
from sessions import saved

from hexglass.model.loading import Model
from hexglass.model.workload import prepare_workload
from hexglass.tools.tuning import Choices, Tuner

# Folding a row of this length loses.
LONG = model(
    "g (float[batch,32,400] x) => (float[batch,32,400] y) { c = Conv<pads=[1,1]>(x, w)  y = Tanh(c) }",
    w=normal(32, 32, 3, scale=0.1),
)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tune")
    result = hexglass("tune", saved(LONG, folder / "m.onnx"), "-o", folder / "t.json", "--dim", "batch=1", "--json")
    assert result.returncode == 0, result.stderr
    return folder / "t.json", strict_json(result.stdout)


def test_the_file_gives_the_cycles_that_were_promised(npu, tuned):
    path, document = tuned
    assert document["cost"] == min(trial["cost"] for trial in document["trials"]) < document["default_cost"]
    assert "another chip than the target" in document["notes"][0]
    for options, cycles in ({"tuning_path": path}, document["cost"]), ({}, document["default_cost"]):
        result = npu.assert_matches_cpu(
            LONG, {"x": normal(1, 32, 400)}, options={"soc_model": 77, **options}, atol=0.01
        )
        assert result.report["partitions"][0]["estimate"]["cycles"] == cycles


def test_a_file_for_another_model_is_refused_and_one_for_another_chip_gets_a_warning(npu, tuned, capfd):
    assert "made for another model" in npu.refusal(dense()[0], tuning_path=tuned[0])
    capfd.readouterr()
    npu.session(LONG, tuning_path=tuned[0], soc_model="SM8750")
    [(_, text)] = loud(capfd.readouterr().err)
    assert "was made for soc_model 60" in text


def test_the_file_as_an_editor_saves_it(npu, tuned, tmp_path):
    path = tmp_path / "täst file.json"
    path.write_bytes(b"\xef\xbb\xbf" + tuned[0].read_bytes().replace(b"\n", b" \r\n"))
    npu.session(LONG, tuning_path=path)
    assert npu.report["regions"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"version": 2}, "has version 2"),
        ({"format": "other"}, "no file of `hexglass tune`"),
        ({"choices": {"row": 1}}, "Did you mean 'rows'?"),
        ({"choices": {"optimization_mode": 9}}, "from 0 to 3"),
        ({"fingerprints": 3}, "not the JSON"),
    ],
)
def test_a_damaged_file_is_refused(npu, tuned, tmp_path, change, expected):
    (tmp_path / "t.json").write_text(json.dumps(json.loads(tuned[0].read_text()) | change))
    assert expected in npu.refusal(LONG, tuning_path=tmp_path / "t.json")


def tuner(min_sqnr=25):
    return Tuner(prepare_workload(Model(LONG), {"batch": 1}), Model(LONG), {}, min_sqnr, nullcontext)


def test_with_no_time_or_no_accurate_winner_the_default_stays():
    hurried = tuner()
    assert (hurried.search(0)[1].choices, hurried.ran_out_of_time) == (Choices(), True)
    exacting = tuner(min_sqnr=200)
    assert exacting.search(60)[1].choices == Choices()
    assert "does not agree" in exacting.notes[0]


def test_where_runs_are_timed_the_cost_is_their_time():
    timed = Tuner(prepare_workload(Model(dense()[0]), {}), Model(dense()[0]), {}, 25, nullcontext)
    timed.is_timed = True
    default, best = timed.search(60)
    assert 0 < best.cost <= default.cost
    assert timed.measured_for == timed.report["target"]
