"""The passes from fused HLO to vectorised loop nests, in their order."""

from collections.abc import Callable
from dataclasses import dataclass

from hlocc.ir.core.design import Kernel
from hlocc.ir.core.plan import Plan
from hlocc.ir.core.timing.machine import Machine
from hlocc.passes.hlo.fuse import Policy
from hlocc.passes.manager import Pass

from .chain import chain_nests
from .coalesce import coalesce
from .lower import lower
from .share_kernels import Sharing, share_kernels
from .share_literals import share_literals
from .unroll_and_jam import unroll_and_jam
from .vectorize import vectorize
from .words import read_words


@dataclass(frozen=True)
class LoopOptions:
    """What these passes know of the hardware, whose sizes are not chosen yet.

    `scratchpad_bytes` is the most that a design may have, and `area` gives a kernel's size in LUTs.
    """

    policy: Policy
    machine: Machine
    scratchpad_bytes: int
    area: Callable[[Kernel], float]
    sharing: Sharing | None = None


LOOP_PASSES: tuple[Pass[Plan, LoopOptions], ...] = (
    Pass("lower", "turn fusions into loop nests over whole arrays", lambda module, o: lower(module, o.policy)),
    Pass("read-words", "read packed and narrow elements several to a word", lambda p, o: read_words(p)),
    Pass("coalesce", "update buffers in place, to remove copies", lambda p, o: coalesce(p, o.scratchpad_bytes)),
    Pass("share-literals", "move the literals that differ into registers", lambda p, o: share_literals(p, o.area)),
    Pass("chain", "fuse nests that share rows, by blocks", lambda p, o: chain_nests(p, o.scratchpad_bytes, o.machine)),
    Pass(
        "unroll-and-jam",
        "fill the lanes and adders that would idle",
        lambda p, o: unroll_and_jam(p, o.scratchpad_bytes, o.machine),
    ),
    Pass("vectorize", "choose the loops along the lanes and the engine", lambda p, o: vectorize(p, o.machine)),
    Pass(
        "share-kernels",
        "run nests on the larger kernels of others",
        lambda p, o: share_kernels(p, o.sharing, o.machine, o.area)[0] if o.sharing else p,
    ),
)
