"""A long function, and what a command costs."""

import os
import subprocess

STEPS = ["R.matmul({}, w)", "R.add({}, x)", "R.nn.relu({})", "R.permute_dims({}, axes=[1, 0])", "R.multiply({}, x)"]


def long_function(bindings):
    square = 'R.Tensor((16, 16), "float32")'
    lines = ["@R.function", f"def main(x: {square}, w: {square}):", "    with R.dataflow():", "        v0 = R.exp(x)"]
    lines += [f"        v{n} = " + STEPS[n % len(STEPS)].format(f"v{n - 1}") for n in range(1, bindings)]
    return "\n".join([*lines, f"        R.output(v{bindings - 1})", f"    return v{bindings - 1}", ""])


def usage_of(command, cwd=None):
    process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return usage


def cpu_seconds(command, repeats, cwd=None):
    """The processor time of the cheapest of several runs."""
    usages = [usage_of(command, cwd) for _ in range(repeats)]
    return min(usage.ru_utime + usage.ru_stime for usage in usages)


def peak_kilobytes(command):
    return usage_of(command).ru_maxrss
