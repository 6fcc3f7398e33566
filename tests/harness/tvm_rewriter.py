"""Runs a .npus file's rewriters in TVM, for which such a file is Python."""

import importlib.util
import sys

IMPORTS = "from tvm.script import ir as I, relax as R, tirx as T\n"


def load(text, path):
    """The file's rewriters, and its module. TVM reads a function's source back from `path`."""
    import tvm
    from tvm.relax.dpl import PatternMatchingRewriter

    path.write_text(IMPORTS + text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    python = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(python)
    values = vars(python).values()
    rules = [value for value in values if isinstance(value, PatternMatchingRewriter)]
    (module,) = [value for value in values if isinstance(value, tvm.IRModule)]
    return rules, module


class OperatorPatterns:
    """Stands for `R` in a pattern."""

    def __getattr__(self, name):
        from tvm.relax.dpl import is_op

        return is_op(f"relax.{name}")


def from_expressions(names, pattern, replacement):
    """A rule in TVM's pattern API, from two expressions of calls. It runs in the same loop as `@R.rewriter`.

    That decorator computes again each call that a wildcard meets, in a dataflow block of its own. This cuts the
    region in two and leaves the function ill formed, so it is no judge of a graph where rules fire on each other.
    """
    from tvm import relax
    from tvm.relax.dpl import PatternMatchingRewriter, wildcard

    wildcards = {name: wildcard() for name in names}

    def replace(_, matches):
        return eval(replacement, {"R": relax.op}, {name: matches[each] for name, each in wildcards.items()})

    return PatternMatchingRewriter.from_pattern(eval(pattern, {"R": OperatorPatterns()}, wildcards), replace)
