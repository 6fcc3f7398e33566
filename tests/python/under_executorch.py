"""Takes a module through ExecuTorch's Arm flow with npus, and checks the result. test_executorch.py runs it."""

import importlib.util
from pathlib import Path

import npus
import numpy as np
import torch
import tosa_reference_model
from executorch.backends.arm import arm_vela
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.quantizer import EthosUQuantizer, get_symmetric_quantization_config
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

# ExecuTorch splits Vela's command line at spaces.
KEPT = Path("kept graphs")
RULE = """
@R.rewriter
class BiasApart:
    def pattern(x: R.Tensor, w: R.Constant, b: R.Constant, **attrs):
        assert R.max(R.abs(b)).value > 0, "it has none"
        return R.nn.conv2d(x, w, bias=b, **attrs)

    def replacement(x, w, b, **attrs):
        return R.nn.conv2d(x, w, **attrs) + b
"""


def lowered(module, example, *flags):
    spec = EthosUCompileSpec("ethos-u55-128", extra_flags=list(flags)).dump_intermediate_artifacts_to(str(KEPT))
    quantizer = EthosUQuantizer(spec)
    quantizer.set_global(get_symmetric_quantization_config())
    prepared = prepare_pt2e(torch.export.export(module, (example,)).module(check_guards=False), quantizer)
    prepared(example)
    return to_edge_transform_and_lower(
        torch.export.export(convert_pt2e(prepared), (example,)),
        partitioner=[EthosUPartitioner(spec)],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )


def message_of(action):
    try:
        action()
    except Exception as error:
        return f"{error} {error.__cause__}"
    raise AssertionError("it did not fail")


assert importlib.util.find_spec("ethosu") is None, "Vela is installed"
torch.manual_seed(0)
# The image is so large that ExecuTorch first asks whether its transpose compiles.
module, example = nn.Sequential(nn.Conv2d(2, 4, 8, stride=8), nn.ReLU()).eval(), torch.randn(1, 2, 264, 256)
Path("rule.npus").write_text(RULE)

with npus.replace_vela(rules="rule.npus") as replacement:
    assert "--separate-io-regions" in message_of(lambda: lowered(nn.ReLU(), torch.randn(4), "--separate-io-regions"))
    edge = lowered(module, example, "--optimise=Size", "--verbose-operators")
assert not arm_vela.has_vela
[partition] = replacement.compiled
assert [(rule["name"], rule["firings"]) for rule in partition.statistics["rules"]] == [("BiasApart", 1)]

program = edge.transform([QuantizeInputs(edge, [0]), QuantizeOutputs(edge, [0])]).to_executorch().buffer
raw = KEPT / "output/out_vela.npz"
with np.load(raw) as arrays:
    assert "npus_board" in arrays
    assert all(arrays[name].tobytes() in program for name in ("cmd_data", "weight_data"))

image = np.random.default_rng(0).integers(-128, 128, partition.inputs[0].shape, np.int8)
[wanted], _ = tosa_reference_model.run((KEPT / "out.tosa").read_bytes(), [image], verbosity="NONE")
np.testing.assert_array_equal(npus.load(raw).run(image)[0], wanted, strict=True)
