"""The mutants: each takes one condition, step or value out of a function."""

import ast
import copy
import gc
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType

import channelkit

CORE = Path(channelkit.__file__).parent
TARGETS = [
    *(path for package in ("access", "approvals", "sessions") for path in sorted(CORE.glob(f"{package}/*.py"))),
    *(CORE / "store" / name for name in ("commits.py", "store.py", "table.py")),
]


@dataclass(frozen=True)
class Mutant:
    path: Path
    function: ast.FunctionDef | ast.AsyncFunctionDef
    node: ast.AST
    replacement: ast.AST

    @property
    def line(self) -> int:
        return self.node.lineno

    def __str__(self) -> str:
        before, after = (" ".join(ast.unparse(each).split()) for each in (self.node, self.replacement))
        where = f"{self.path.relative_to(CORE)}:{self.line}:{self.node.col_offset}"
        return f"{where} {self.function.name}: {before} => {after}"

    def apply(self) -> None:
        """To the functions that this process has loaded."""
        tree = copy.deepcopy(_parsed(self.path), {id(self.node): ast.copy_location(self.replacement, self.node)})
        first_line = min(each.lineno for each in (self.function, *self.function.decorator_list))
        for code in _code_within(compile(ast.fix_missing_locations(tree), self.path, "exec")):
            if (code.co_name, code.co_firstlineno) == (self.function.name, first_line):
                loaded_functions()[str(self.path), first_line, code.co_name].__code__ = code


@cache
def loaded_functions() -> dict[tuple[str, int, str], FunctionType]:
    gc.unfreeze()
    found = [each for each in gc.get_objects() if type(each) is FunctionType]
    return {(each.__code__.co_filename, each.__code__.co_firstlineno, each.__code__.co_name): each for each in found}


def all_mutants() -> list[Mutant]:
    return [
        Mutant(path, function, node, replacement)
        for path in TARGETS
        for outer in _parsed(path).body
        for function in (outer.body if isinstance(outer, ast.ClassDef) else [outer])
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        for statement in function.body
        for each in _without_annotations(statement)
        for node, replacement in (*_of_conditions(each), *_of_values(each), *_of_steps(each, function.name))
    ]


def _without_annotations(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if child not in (getattr(node, "annotation", None), getattr(node, "returns", None)):
            yield from _without_annotations(child)


def _of_conditions(node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    match node:
        case ast.BoolOp(operator, operands):
            for dropped in operands:
                rest = [each for each in operands if each is not dropped]
                yield node, ast.BoolOp(operator, rest) if len(rest) > 1 else rest[0]
        case ast.If(test) | ast.IfExp(test) if not isinstance(test, ast.BoolOp):
            yield test, _but(test, False)
            yield test, _but(test, True)
        case ast.comprehension(ifs=[test]) | ast.match_case(guard=ast.expr() as test):
            if not isinstance(test, ast.BoolOp):
                yield test, _but(test, True)
        case ast.Return(ast.Compare() as test) | ast.Lambda(body=ast.Compare() as test):
            yield test, _but(test, True)


def _but(test: ast.expr, value: bool) -> ast.expr:
    """The test still runs, since it may bind a name."""
    return ast.Subscript(ast.Tuple([test, ast.Constant(value)], ast.Load()), ast.Constant(1), ast.Load())


def _of_values(node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    match node:
        case ast.Call(ast.Name("replace"), keywords=keywords):
            for dropped in keywords:
                yield node, ast.Call(node.func, node.args, [each for each in keywords if each is not dropped])
        case ast.Call(ast.Name("all" | "any" as name)):
            yield node.func, ast.Name({"all": "any", "any": "all"}[name], ast.Load())
        case ast.BinOp(left, ast.BitOr() | ast.BitAnd() | ast.Sub()):
            yield node, left
        case ast.Return(ast.Constant(bool(value)) as constant):
            yield constant, ast.Constant(not value)


def _of_steps(node: ast.AST, function: str) -> Iterator[tuple[ast.AST, ast.AST]]:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("log")))):
            pass
        case ast.Expr(ast.Call() | ast.Await()) | ast.AugAssign() | ast.Delete():
            yield node, ast.Pass()
        case ast.Assign([ast.Attribute() | ast.Subscript() | ast.Tuple([ast.Attribute(), *_])]):
            if function != "__init__":
                yield node, ast.Pass()


@cache
def _parsed(path: Path) -> ast.Module:
    return ast.parse(path.read_text())


def _code_within(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _code_within(each)
