"""Pipelines in the simulators and as C++: their results, their cycles, and the faults that the testbench catches."""

import json

import numpy as np
import pipeline_samples as samples
import pytest
from fuzz import pipelines
from tflite_models import Tensor, build, op

import hlocc
from hlocc.driver.options import Source
from hlocc.rtl.pipeline.generate import generate
from hlocc.sim import tools
from hlocc.sim.stress import Stress
from hlocc.verify.running import Conditions
from hlocc.verify.verification import Job, verify, verify_executable

MODELS = {
    "residual": (samples.residual(4, 70), 280),
    "folded": (samples.dense(samples.weights(20, 14, most=127)), 300),
    "full filter": (samples.full_filter(9, 5), 13),
    "transpose": (samples.TRANSPOSE, 130),
    "softmax": (samples.SOFTMAX, 6),
    "two ways": (samples.TWO_WAYS, 4),
}


def verdict_on(executable, on="icarus", stress=None):
    return verify_executable(executable, None, Job(Source("m"), conditions=Conditions(on, stress=stress)))


@pytest.mark.parametrize("name", MODELS)
def test_the_verilog_is_right_and_keeps_its_estimates(name, verilator, tmp_path):
    executable = samples.pipeline(*MODELS[name])
    verdict = verdict_on(executable)
    run, estimate = verdict.report, verdict.report["estimate"]
    assert verdict.outcome == "PASS"
    assert (run["cycles"], run["interval"]) == (estimate["cycles"], estimate["interval"])
    for file, text in generate(executable.stages.compilation.design).items():
        (tmp_path / file).write_text(text)
    flags = ["--lint-only", "-Wall", "+1364-2005ext+v", "--top-module", "hlocc_top", "-f", "files.f"]
    assert "%" not in tools.call([verilator, *flags], cwd=tmp_path)


@pytest.mark.parametrize("name", ["two ways", *(pytest.param(n, marks=pytest.mark.long) for n in list(MODELS)[:-1])])
@pytest.mark.parametrize("on", ["rtl", "hls"])
def test_backpressure_and_the_cpp_change_no_result(name, on):
    assert verdict_on(samples.pipeline(*MODELS[name]), on, Stress(1) if on == "rtl" else None).outcome == "PASS"


@pytest.mark.parametrize(
    ("combined", "wanted"), [("add(a, b)", [15, 34, 40, 40, 50]), ("parameter(1)", [5, 7, 8, 40, 50])]
)
def test_a_scatter_to_constant_addresses_streams(combined, wanted):
    with samples.pipeline(samples.scatter(combined), 10).open(on="icarus") as device:
        (got,) = device.run(np.arange(10, 60, 10), np.arange(1, 11).reshape(5, 2))
    assert got.tolist() == wanted


def test_one_lookup_in_a_table_streams():
    text = samples.module("""
        table = s8[5] constant({7, -3, 20, 9, 1})
        n = s32[] parameter(0)
        ROOT entry = s8[1] dynamic-slice(table, n), dynamic_slice_sizes={1}""")
    with samples.pipeline(text, 1).open(on="icarus") as device:
        assert [device.run(n)[0].item() for n in (-1, 2, 3, 259)] == [7, 20, 9, 1]


def test_tflite_s_integer_softmax_streams_though_it_is_imported_with_a_loop():
    x = Tensor("int8", (1, 3), 1 / 8, 0)
    model = build(op("SOFTMAX", [x], Tensor("int8", (), 1 / 256, -128), "Softmax", beta=1.0))
    with samples.pipeline(model, 3).open(on="icarus") as device:
        (got,) = device.run(np.int8([[8, 0, -8]]))
    assert got.tolist() == [[42, -65, -105]]


def with_edit(folder, file, old, new):
    """The build of a small skip connection, with one change to its Verilog."""
    samples.pipeline(samples.residual(3, 4), 12).save(folder, ["verilog"])
    (path,) = folder.glob(f"rtl/{file}")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    return Source(folder)


@pytest.mark.parametrize(
    ("file", "old", "new", "stress", "problem"),
    [
        ("stage1*_datapath.sv", " + ", " - ", None, "but the reference has"),
        ("hlocc_stream_fifo.sv", "BITS'(DEPTH)", "BITS'(2)", None, "the pipeline is stuck"),
        ("hlocc_window_control.sv", " - BITS'(beat)", "", None, "stuck|back to back|no item"),
        ("hlocc_top.v", ".COUNT(12)", ".COUNT(11)", None, "tlast of out0"),
        ("hlocc_stage_control.sv", "ready_i || ", "1'b1 || ", Stress(0), "changes a beat before it is taken"),
        ("hlocc_stream_fifo.sv", "if (rst_i) count_q", "if ($time < 50) count_q", Stress(0), "stuck|reference|no item"),
    ],
    ids=["arithmetic", "short FIFO", "items back to back", "tlast", "backpressure", "reset"],
)
def test_an_edit_that_breaks_the_design_fails(tmp_path, file, old, new, stress, problem):
    source = with_edit(tmp_path, file, old, new)
    verdict = verify(Job(source, conditions=Conditions("icarus", stress=stress)))
    assert verdict.exit_code == 1
    assert any(word in verdict.problems[0] for word in problem.split("|"))


def test_a_session_streams_its_launches_and_keeps_buffers(tmp_path):
    matrix = samples.weights(4, 4)
    samples.pipeline(samples.dense(matrix, "s32"), 2).save(tmp_path)
    executable, rows = hlocc.load(tmp_path), samples.weights(40, 4, seed=1).astype(np.int32)
    with executable.open("icarus") as session:
        futures = [session.submit(row) for row in rows]
        assert np.array_equal([future.result()[0] for future in futures], rows @ matrix)
        (kept,) = session.run(session.put(rows[0]), keep=True)
        assert np.array_equal(session.run(kept)[0], rows[0] @ matrix @ matrix)
    assert session.stats.launches == 42 and session.stats.cycles >= 42 * executable.manifest.cycles
    with pytest.raises(hlocc.Error, match="the device pynq needs architecture=core"):
        executable.open("pynq")


def test_a_manifest_whose_streams_do_not_fit_its_arrays_is_refused(tmp_path):
    samples.pipeline(samples.TRANSPOSE, 360).save(tmp_path)
    document = json.loads((tmp_path / "manifest.json").read_text())
    assert document["hlocc_format"] > 1  # The first release would take it for a core's.
    document["results"][0]["beats"] -= 1
    (tmp_path / "manifest.json").write_text(json.dumps(document))
    with pytest.raises(hlocc.Error, match="this build is damaged"):
        hlocc.load(tmp_path)


@pytest.mark.parametrize("seed", [1, 3, *(pytest.param(n, marks=pytest.mark.long) for n in range(5, 80, 2))])
def test_a_random_network_agrees_with_the_reference_and_its_estimates(seed):
    case, settings = pipelines.draw(seed)
    assert pipelines.check(case, settings | {"luts": 100_000}, seed=seed) is None
