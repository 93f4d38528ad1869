"""Print each use of TensorRT in our source that the bindings on PYTHONPATH would not take.

A method's arguments are counted against the signature that pybind11 puts in its docstring.
"""

import ast
import importlib
import re
import sys
from pathlib import Path

# The class behind each variable of our source.
TYPES = {
    "builder": "Builder",
    "parser": "OnnxParser",
    "config": "IBuilderConfig",
    "profile": "IOptimizationProfile",
    "timings": "ITimingCache",
    "runtime": "Runtime",
    "engine": "ICudaEngine",
    "context": "IExecutionContext",
}


def resolve(trt, node):
    root, *names = ast.unparse(node).split(".")
    if not all(map(str.isidentifier, names)) or root not in ("trt", *TYPES):
        return None
    found = trt if root == "trt" else getattr(trt, TYPES[root])
    for name in names:
        found = getattr(found, name)
    return found


def takes(function, count):
    text = (function.__init__ if isinstance(function, type) else function).__doc__
    for parameters in re.findall(r"\(self: [\w.]+(.*)\) -> ", text):
        most = len(re.findall(r", \w+: ", parameters))
        if most - parameters.count(" = ") <= count <= most:
            return True
    return False


def main(module, *files):
    trt = importlib.import_module(module)
    calls = 0
    for node in (node for file in files for node in ast.walk(ast.parse(Path(file).read_text()))):
        try:
            if isinstance(node, ast.Attribute):
                resolve(trt, node)
            elif isinstance(node, ast.Call) and (function := resolve(trt, node.func)):
                if isinstance(getattr(function, "__self__", None), str):
                    continue
                calls += 1
                if node.keywords or not takes(function, len(node.args)):
                    print("wrong arguments:", ast.unparse(node))
        except AttributeError:
            print("no such name:", ast.unparse(node))
    print(f"{trt.__version__}: {calls} calls")


if __name__ == "__main__":
    main(*sys.argv[1:])
