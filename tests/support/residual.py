"""The stream design that the audit's tests measure and edit: one residual block, with pinned lanes."""

from tests.support.designs import project_for
from tests.support.onnx_models import Net

SIDE, CHANNELS = 8, 4
SKIP = "n1_stem_fork_out1"  # the FIFO of the short branch


def residual_block(folder):
    net = Net((1, CHANNELS, SIDE, SIDE), seed=0)
    x = net.relu(net.conv(net.input, CHANNELS, name="stem"))
    net.add(net.conv(x, CHANNELS, name="branch"), x, name="join")
    lanes = {"window": 3, "in": 2, "out": 2, "pixels": 1}
    in_dsps = {"clock_mhz": 300}  # too fast for multipliers in LUTs
    return project_for(net, folder, {"layers.stem.lanes": lanes, "layers.branch.lanes": lanes} | in_dsps)
