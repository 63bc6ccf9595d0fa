"""The little of PYNQ 3.1 that hlocc uses, with its habits. The long tests use the real package instead."""

from pathlib import Path
from xml.etree import ElementTree

import chip
import numpy as np

print("PYNQ may print anything")


class _Clocks:
    fclk0_mhz = chip.PLL_MHZ

    def set_pl_clk(self, number, div0=None, div1=None, clk_mhz=100):
        self.fclk0_mhz = chip.PLL_MHZ / (div0 * div1 if div0 else round(chip.PLL_MHZ / clk_mhz))

    def get_pl_clk(self, number):
        """PYNQ's own forgets to return the frequency."""


Clocks = _Clocks()


class Overlay:
    def __init__(self, bitstream, download=True):
        found = ElementTree.parse(Path(bitstream).with_suffix(".hwh")).iter("PARAMETER")
        parameters = {parameter.get("NAME"): parameter.get("VALUE") for parameter in found}
        divisors = [int(parameters[f"PCW_FCLK0_PERIPHERAL_DIVISOR{n}"]) for n in range(2)]
        self.clock_dict = {0: {"enable": 1, "divisors": divisors}, 1: {"enable": 0}}
        registers = {"phys_addr": chip.REGISTERS, "addr_range": 4096}
        self.ip_dict = {"ps": {"parameters": parameters}, "accelerator/s_axi_control": registers}
        if download:
            self.download()

    def download(self):
        if self.clock_dict:
            Clocks.set_pl_clk(0, *self.clock_dict[0]["divisors"])
        chip.call("note", f"{Clocks.fclk0_mhz:g} MHz")


class MMIO:
    def __init__(self, address, length):
        assert address == chip.REGISTERS

    def read(self, offset):
        return chip.Registers()[offset // 4]

    def write(self, offset, value):
        assert type(value) is int
        chip.Registers()[offset // 4] = value


def allocate(shape, dtype):
    memory = chip.CachedMemory(*shape)

    class Buffer(np.ndarray):
        device_address, flush, invalidate = memory.address, memory.flush, memory.invalidate

        def freebuffer(self):
            chip.call("note", "freed" if chip.Registers()[0] & 4 else "freed while in use")

    return memory.view[: shape[0]].view(Buffer)
