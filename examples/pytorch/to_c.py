"""Takes a PyTorch module to C for an Ethos-U55, with no runtime but Arm's driver. It writes network.c and network.h."""

import npus
import numpy as np
from network import make_network, make_samples

network, samples = make_network(), make_samples()

model = npus.load(network, example_inputs=samples[:1])
compiled = model.quantize(samples.numpy(), io="int8").compile(target="ethos-u55-128")
compiled.save("network.c")
print(compiled.summary)

[simulated] = compiled.run(samples[:1].numpy(), dequantize=True)
wanted = network(samples[:1]).detach().numpy()
print(f"largest difference from PyTorch: {np.abs(simulated - wanted).max() / np.abs(wanted).max():.1%} of the peak")
