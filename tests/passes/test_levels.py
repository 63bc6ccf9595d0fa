"""What each pass below HLO gives can be printed, and the verifiers refuse what is broken."""

from dataclasses import replace

import pytest
from kernel_samples import commands, compiled, matmul, softmax

from hlocc.ir.core.interpreter.rules import Violation
from hlocc.ir.core.program import Copy, Stream
from hlocc.ir.core.verifier import verify_plan, verify_program
from hlocc.passes.compile import listing_after, pass_list
from hlocc.passes.hlo.fuse import Policy
from hlocc.passes.partition.fusion_plan import FusionPlan
from hlocc.targets.target import Target


def after(module, name):
    return listing_after(module, Target(macs=16), name, host_fallback=False, kept=())


@pytest.mark.parametrize(
    ("module", "before", "name", "shown"),
    [
        (softmax(64, 128), "share-literals", "chain", "x_block["),
        (matmul(16, 16, 16), "unroll-and-jam", "vectorize", "lane: i"),
        (matmul(16, 16, 16), "map-to-engine", "tile", "contract "),
        (matmul(16, 16, 16), "early-loads", "waits", "wait ENGINE, LOAD"),
        (matmul(16, 16, 16), "waits", "assemble", "halt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_listing_shows_what_its_pass_did(module, before, name, shown):
    names = [name for name, _, _ in pass_list()]
    assert names.index(before) + 1 == names.index(name)
    assert shown in after(module, name)
    assert shown not in after(module, before)


def test_a_nest_that_overruns_its_buffer_is_refused():
    plan = FusionPlan.of(matmul(4, 4, 4), Policy(8), Target()).plan
    verify_plan(plan)
    (nest,) = plan.steps
    with pytest.raises(Violation, match="reaches outside"):
        verify_plan(replace(plan, steps=(replace(nest, extents=(5, 4, 4)),)))


def test_a_region_that_crosses_a_bank_is_refused():
    found = compiled(matmul(4, 4, 4))
    copy, pad = commands(found, Copy)[0], found.design.scratchpad
    astride = Stream(replace(copy.destination.region, start=pad.bank_bytes - 4))
    with pytest.raises(Violation, match="outside its bank"):
        verify_program(replace(found.program, body=(replace(copy, destination=astride),)), pad)
