"""The real models in ../shared, and what each must reach. The tests and the benchmarks share them."""

import math
from dataclasses import dataclass, field

import convloom


@dataclass(frozen=True)
class Case:
    project: str
    overrides: dict = field(default_factory=dict)
    max_cycles: float = math.inf
    min_top1: float = 0.0
    max_top1_loss: float = 0.01
    min_sqnr_db: float = 20.0
    min_agreement: float = 0.0

    def load(self, shared):
        return convloom.load(
            shared / "cases" / f"{self.project}.yaml", {"architecture": "stream"} | self.overrides
        )

    def misses(self, cycles, result):
        reached = {"cycles": cycles <= self.max_cycles, "SQNR": result.sqnr_db > self.min_sqnr_db}
        reached["agreement"] = (result.agreement or 0.0) >= self.min_agreement
        if result.top1 is not None:
            least = max(self.min_top1, result.float_top1 - self.max_top1_loss - 1e-9)
            reached["top-1"] = result.top1 >= least
        return [figure for figure, met in reached.items() if not met]


CASES = {
    "resnet8": Case("resnet8", {"budget.dsp": 1100}, max_cycles=6300, min_top1=0.872),
    "resnet8_pynq": Case(
        "resnet8", {"board": "pynq-z2", "budget.dsp": 220}, max_cycles=36000, min_top1=0.872
    ),
    "resnet20": Case("resnet20", {"budget.dsp": 636, "budget.lut": 65_000}, max_cycles=32768, min_top1=0.912),
    "resnet20_torchscript": Case("resnet20_torchscript", min_top1=0.910),
    "resnet20_nv12": Case("resnet20_nv12", max_top1_loss=0.005),
    "vww": Case("vww", {"budget.dsp": 626}, max_cycles=7500),
    "dscnn": Case("dscnn", min_top1=0.910),
    "mnist": Case("mnist", min_top1=0.992),
    # These are prequantized, so their float model is the file's own arithmetic. Over 100 dB, no code differs.
    "unsw_qonnx": Case("unsw_qonnx", min_sqnr_db=100.0),
    "tfc_binary_qonnx": Case("tfc_binary_qonnx", min_top1=0.93, min_sqnr_db=70.0, min_agreement=1.0),
    "jet_qonnx": Case("jet_qonnx", min_sqnr_db=45.0, min_agreement=1.0),
    "resnet8_4bit_qonnx": Case("resnet8_4bit_qonnx", max_cycles=4300, min_top1=0.854, min_sqnr_db=100.0),
}

_MOST_OF_THE_CHIP = {"budget.dsp": "95%", "budget.lut": "85%"}
# Other budgets for the same models. The tests do not build these; benchmarks/cases.py builds and audits them.
BUDGET_CASES = {
    "resnet8_767": Case(
        "resnet8", {"budget.dsp": 767, "budget.lut": 55_400}, max_cycles=8192, min_top1=0.877
    ),
    "resnet8_most": Case("resnet8", _MOST_OF_THE_CHIP, max_cycles=5500, min_top1=0.872),
    "resnet8_auto": Case(
        "resnet8", _MOST_OF_THE_CHIP | {"quantization.policy": "auto"}, max_cycles=4608, min_sqnr_db=15.0
    ),
    "resnet8_4bit_794": Case(
        "resnet8_4bit_qonnx",
        {"budget.dsp": 794, "budget.lut": 40_400},
        max_cycles=4096,
        min_top1=0.854,
        min_sqnr_db=100.0,
    ),
    "resnet20_most": Case("resnet20", _MOST_OF_THE_CHIP, max_cycles=18700, min_top1=0.910),
    "resnet8_4bit": Case(
        "resnet8",
        {"budget.dsp": 840, "quantization": {"weight_bits": 4, "activation_bits": 4}},
        max_cycles=4300,
        min_top1=0.81,
        max_top1_loss=0.07,
        min_sqnr_db=10.0,
    ),
}
