"""ExecuTorch's own flow for an Ethos-U55, with npus in the place of Vela. It writes network.pte."""

from pathlib import Path

import npus
import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.quantizer import EthosUQuantizer, get_symmetric_quantization_config
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs
from network import make_network, make_samples
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

replacement = npus.replace_vela()  # This is the one line that npus needs.

network, samples = make_network(), make_samples()
example = (samples[:1],)
spec = EthosUCompileSpec("ethos-u55-128")

quantizer = EthosUQuantizer(spec)
quantizer.set_global(get_symmetric_quantization_config())
prepared = prepare_pt2e(torch.export.export(network, example).module(check_guards=False), quantizer)
for sample in samples:
    prepared(sample[None])
quantised = convert_pt2e(prepared)

edge = to_edge_transform_and_lower(
    torch.export.export(quantised, example),
    partitioner=[EthosUPartitioner(spec)],
    compile_config=EdgeCompileConfig(_check_ir_validity=False),
)
# The program takes and gives int8, so that nothing is left for the CPU.
edge = edge.transform([QuantizeInputs(edge, [0]), QuantizeOutputs(edge, [0])])
Path("network.pte").write_bytes(edge.to_executorch().buffer)

for partition in replacement.compiled:
    print(partition.summary)
