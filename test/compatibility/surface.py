"""Prints the Python client's public names. It only parses, so it needs none of its packages."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path


def members_of(kind: ast.ClassDef) -> Iterator[str]:
    for node in kind.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node.name
            if node.name.startswith("__") and node.name != "__init__":
                continue
            placed = [it.arg for it in node.args.args if it.arg != "self"]
            yield from (f"{node.name}({at}: {name})" for at, name in enumerate(placed))
            yield from (f"{node.name}({it.arg}=)" for it in node.args.kwonlyargs)
        elif isinstance(node, ast.AnnAssign):
            yield ast.unparse(node.target)
        elif isinstance(node, ast.Assign):
            yield ast.unparse(node.targets[0])


package = Path(sys.argv[1])
modules = {it.stem: ast.parse(it.read_text("utf-8")).body for it in package.glob("*.py")}
# Reached through members, such as `box.files`, or by their module's name.
public = {"AsyncFiles", "AsyncImages", "AsyncKeys", "AsyncProjects", "AsyncScreen"}
public |= {it.name for it in modules["mini_swe_agent"] if isinstance(it, ast.ClassDef)}
for stem, module in (("__init__", "dsec"), ("types", "dsec.types")):
    for node in modules[stem]:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            for name in ast.literal_eval(node.value):
                public.add(name)
                print(module, name)
for body in modules.values():
    for node in body:
        if isinstance(node, ast.ClassDef) and node.name in public and node.name[0] != "_":
            for member in members_of(node):
                is_inner = member.startswith("__init__") and not re.search("Dsec|Error", node.name)
                if not is_inner and not re.match("_[^_]", member):
                    print(f"{node.name}.{member}")
