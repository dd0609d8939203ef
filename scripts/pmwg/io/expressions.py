"""Arithmetic that a user typed. A saved fit can hold some, so nothing else may be run."""

import ast
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

ARITHMETIC = (
    *(ast.Expression, ast.Constant, ast.List, ast.Tuple, ast.keyword, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)
OPERATORS: dict[type, Any] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive},
    **{ast.Gt: np.greater, ast.Lt: np.less},
}


class Expression(NamedTuple):
    tree: ast.Expression
    variables: dict[str, str]  # from each name in the tree to the name as it was typed


def parse(text: str, functions: Collection[str]) -> Expression:
    """Numbers, names, operators and these functions. Any name may be put in `backticks`."""
    quoted: dict[str, str] = {}

    def placeholder(found: re.Match[str]) -> str:
        quoted[name := f"_quoted_{len(quoted)}"] = found[1]
        return name

    try:
        tree = ast.parse(re.sub(r"`([^`]+)`", placeholder, text).strip(), mode="eval")
    except SyntaxError as error:
        raise ValueError(f"'{text}' cannot be read: {error.msg}.") from None
    variables = {}

    def visit(node: ast.AST) -> None:
        match node:
            case ast.Name(name):
                variables[name] = quoted.get(name, name)
            case ast.Attribute() if ast.unparse(node) in functions:
                pass
            case ast.Call(function, arguments, keywords) if ast.unparse(function) in functions:
                for argument in (*arguments, *keywords):
                    visit(argument)
            case _ if isinstance(node, ARITHMETIC):
                for child in ast.iter_child_nodes(node):
                    visit(child)
            case _:
                raise ValueError(
                    f"'{text}' may hold only names, numbers, arithmetic and the functions "
                    f"{', '.join(functions)}."
                )

    visit(tree)
    return Expression(tree, variables)


def evaluate(node: ast.expr, values: Mapping[str, Any]) -> Any:
    """Part of a tree, given its names' values and its functions. KeyError for what is neither."""
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Name(name):
            return values[name]
        case ast.Call(ast.Name(name), [argument], []):
            return values[name](evaluate(argument, values))
        case ast.UnaryOp(operator, operand):
            return OPERATORS[type(operator)](evaluate(operand, values))
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
            return 1.0 * OPERATORS[type(operator)](evaluate(left, values), evaluate(right, values))
    raise KeyError(ast.unparse(node))
