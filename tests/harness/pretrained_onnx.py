"""The networks of `pretrained` as ONNX graphs, in the operators that PyTorch's exporter writes, for ONNX Runtime."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Graph:
    """A string is a value of the graph, and anything else a constant."""

    def __init__(self, weights):
        self.weights, self.nodes, self.constants = weights, [], []

    def __call__(self, op, *operands, **attributes):
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                array = np.asarray(operand)
                array = array.astype("float32") if array.dtype.kind == "f" else array
                self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
            names.append(operand if isinstance(operand, str) else self.constants[-1].name)
        result = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [result], result, **attributes))
        return result

    def conv(self, x, key, norm=None, stride=1, padded=True):
        """A convolution, with the batch norm `norm` folded in."""
        kernel = self.weights[f"{key}.weight"]
        bias = self.weights.get(f"{key}.bias", np.zeros(len(kernel)))
        if norm:
            gain = self.weights[f"{norm}.weight"] / np.sqrt(self.weights[f"{norm}.running_var"] + 1e-5)
            kernel = kernel * gain[:, None, None, None]
            bias = self.weights[f"{norm}.bias"] - self.weights[f"{norm}.running_mean"] * gain
        groups, pads = len(kernel) if key.endswith("dw") else 1, [kernel.shape[2] // 2 * padded] * 4
        return self("Conv", x, kernel, bias, group=groups, strides=[stride] * 2, pads=pads)

    def dense(self, x, key):
        return self("Add", self("MatMul", x, self.weights[f"{key}.weight"].T), self.weights[f"{key}.bias"])

    def layer_norm(self, x, key):
        return self("LayerNormalization", x, self.weights[f"{key}.weight"], self.weights[f"{key}.bias"], epsilon=1e-6)

    def activate(self, x, kind):
        return self("Clip", x, 0.0, 6.0) if kind == "Relu6" else self(kind, x)


def excite(g, x, key):
    if f"{key}.conv_reduce.weight" not in g.weights:
        return x
    gate = g("Relu", g.conv(g("GlobalAveragePool", x), f"{key}.conv_reduce"))
    return g("Mul", x, g("HardSigmoid", g.conv(gate, f"{key}.conv_expand"), alpha=1 / 6))


def mobile_stages(g, x, stages):
    """Each stage is a count of blocks, the first one's stride, and an activation."""
    for i, (count, stride, kind) in enumerate(stages):
        for j in range(count):
            key = f"blocks.{i + 1}.{j}"
            y = g.activate(g.conv(x, f"{key}.conv_pw", f"{key}.bn1"), kind)
            y = g.activate(g.conv(y, f"{key}.conv_dw", f"{key}.bn2", 1 if j else stride), kind)
            y = g.conv(excite(g, y, f"{key}.se"), f"{key}.conv_pwl", f"{key}.bn3")
            x = g("Add", x, y) if j else y
    return x


def mobile_stem(g, x, stem_kind, stride, kind):
    x = g.activate(g.conv(x, "conv_stem", "bn1", 2), stem_kind)
    x = g.activate(g.conv(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1", stride), kind)
    return g.conv(excite(g, x, "blocks.0.0.se"), "blocks.0.0.conv_pw", "blocks.0.0.bn2")


def mobilenetv2_100(g, x):
    stages = [(count, stride, "Relu6") for count, stride in ((2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1))]
    x = mobile_stages(g, mobile_stem(g, x, "Relu6", 1, "Relu6"), stages)
    x = g.activate(g.conv(x, "conv_head", "bn2"), "Relu6")
    return g.dense(g("Flatten", g("GlobalAveragePool", x)), "classifier")


def mobilenetv3_small_100(g, x):
    stages = [(2, 2, "Relu"), (3, 2, "HardSwish"), (2, 1, "HardSwish"), (3, 2, "HardSwish")]
    x = mobile_stages(g, mobile_stem(g, x, "HardSwish", 2, "Relu"), stages)
    x = g("GlobalAveragePool", g("HardSwish", g.conv(x, "blocks.5.0.conv", "blocks.5.0.bn1")))
    return g.dense(g("Flatten", g("HardSwish", g.conv(x, "conv_head"))), "classifier")


def vit_tiny(g, x):
    x = g("Reshape", g.conv(x, "patch_embed.proj", stride=16, padded=False), [1, 192, 196])
    x = g("Add", g("Concat", g.weights["cls_token"], g("Transpose", x, perm=[0, 2, 1]), axis=1), g.weights["pos_embed"])
    for key in (f"blocks.{i}" for i in range(12)):
        qkv = g("Reshape", g.dense(g.layer_norm(x, f"{key}.norm1"), f"{key}.attn.qkv"), [1, 197, 3, 3, 64])
        q, k, v = (g("Gather", g("Transpose", qkv, perm=[2, 0, 3, 1, 4]), part) for part in range(3))
        shares = g("Softmax", g("MatMul", g("Mul", q, 0.125), g("Transpose", k, perm=[0, 1, 3, 2])))
        attended = g("Reshape", g("Transpose", g("MatMul", shares, v), perm=[0, 2, 1, 3]), [1, 197, 192])
        x = g("Add", x, g.dense(attended, f"{key}.attn.proj"))
        hidden = g("Gelu", g.dense(g.layer_norm(x, f"{key}.norm2"), f"{key}.mlp.fc1"))
        x = g("Add", x, g.dense(hidden, f"{key}.mlp.fc2"))
    return g.dense(g("Gather", g.layer_norm(x, "norm"), 0, axis=1), "head")


def onnx_model(name, weights):
    g = Graph(weights)
    logits = {build.__name__: build for build in (mobilenetv2_100, mobilenetv3_small_100, vit_tiny)}[name](g, "x")
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, 3, 224, 224))]
    outputs = [helper.make_tensor_value_info(logits, TensorProto.FLOAT, (1, 1000))]
    graph = helper.make_graph(g.nodes, name, inputs, outputs, g.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
