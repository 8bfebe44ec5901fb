"""Formulas of arithmetic and conditions, evaluated on whole columns.

Every value is an array of floats, with 1 for true, 0 for false and NaN for a blank. Quoted text occurs only
in a comparison with a column, which `ColumnProvider.match_values` evaluates.
"""

import ast
import re
import time
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Protocol

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError

MAX_FORMULA_LENGTH = 4000
MAX_DEPTH = 120
TIMEOUT_SECONDS = 3.0


class ColumnProvider(Protocol):
    def get_numbers(self, name: str) -> FloatArray: ...

    def match_values(self, name: str, values: Sequence[str]) -> FloatArray:
        """Return 1 where column `name` holds a code or label in `values`, NaN where it is blank, else 0."""

    def is_blank(self, name: str) -> FloatArray: ...


def _wrap_nan_propagating(
    operation: Callable[[FloatArray, FloatArray], Any],
) -> Callable[[FloatArray, FloatArray], FloatArray]:
    return lambda left, right: np.where(np.isnan(left) | np.isnan(right), np.nan, operation(left, right))


def _multiply(left: FloatArray, right: FloatArray) -> FloatArray:
    """Multiply so that 0 times a blank is 0: a home without a tank was not asked for its size."""
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def _to_boolean(values: FloatArray) -> FloatArray:
    return np.abs(np.sign(values))


def _evaluate_not(values: FloatArray) -> FloatArray:
    return 1 - _to_boolean(values)


def _evaluate_and(left: FloatArray, right: FloatArray) -> FloatArray:
    return _multiply(_to_boolean(left), _to_boolean(right))


def _evaluate_or(left: FloatArray, right: FloatArray) -> FloatArray:
    return _evaluate_not(_evaluate_and(_evaluate_not(left), _evaluate_not(right)))


def _evaluate_where(test: FloatArray, if_true: FloatArray, if_false: FloatArray) -> FloatArray:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, if_true, if_false))


def _round_half_away(values: FloatArray, digits: FloatArray | float = 0.0) -> FloatArray:
    """Round halves away from 0, as spreadsheets do."""
    scale = 10.0 ** np.trunc(digits)
    return np.sign(values) * np.floor(np.abs(values) * scale + 0.5) / scale


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: _multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: _wrap_nan_propagating(np.power),
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: _evaluate_not,
    ast.And: _evaluate_and,
    ast.Or: _evaluate_or,
    ast.Eq: _wrap_nan_propagating(np.equal),
    ast.NotEq: _wrap_nan_propagating(np.not_equal),
    ast.Lt: _wrap_nan_propagating(np.less),
    ast.LtE: _wrap_nan_propagating(np.less_equal),
    ast.Gt: _wrap_nan_propagating(np.greater),
    ast.GtE: _wrap_nan_propagating(np.greater_equal),
}
FUNCTIONS: dict[str, tuple[Callable[..., Any], range]] = {
    "abs": (np.abs, range(1, 2)),
    "sqrt": (np.sqrt, range(1, 2)),
    "exp": (np.exp, range(1, 2)),
    "log": (np.log, range(1, 2)),
    "floor": (np.floor, range(1, 2)),
    "ceil": (np.ceil, range(1, 2)),
    "round": (_round_half_away, range(1, 3)),
    "min": (lambda *values: reduce(np.minimum, values), range(2, 33)),
    "max": (lambda *values: reduce(np.maximum, values), range(2, 33)),
    "where": (_evaluate_where, range(3, 4)),
    "isblank": (lambda values: np.isnan(values) * 1.0, range(1, 2)),
    "ifblank": (lambda values, default: np.where(np.isnan(values), default, values), range(2, 3)),
}
"""By name: the implementation and the allowed numbers of arguments."""

_SPECIAL_TOKEN = re.compile(r"""("[^"]*"|'[^']*')|`([^`]+)`|(\^)""")
_SEQUENCE_NODES = (ast.Tuple, ast.List, ast.Set)
_UNSUPPORTED_NODE_LABELS = {
    ast.Attribute: "an attribute",
    ast.Subscript: "an index",
    ast.Lambda: "a function definition",
    ast.NamedExpr: "an assignment",
    ast.Assign: "an assignment (compare with ==)",
    ast.Import: "an import",
    ast.ImportFrom: "an import",
    ast.Constant: "a value that is not a number, outside a comparison with a column",
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.For, ast.While), "a loop"
    ),
    **dict.fromkeys((ast.BinOp, ast.UnaryOp, ast.Compare), "an unsupported operator"),
}


class Formula:
    """A formula that is parsed and validated on construction, so no part of an invalid one is evaluated."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_FORMULA_LENGTH:
            raise UserError(
                f"it is longer than {MAX_FORMULA_LENGTH:,} characters. Split it into several columns."
            )
        self._column_by_placeholder: dict[str, str] = {}
        try:
            statements = ast.parse(_SPECIAL_TOKEN.sub(self._translate_token, " ".join(text.split()))).body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise UserError(
                f"it cannot be read as a formula ({getattr(error, 'msg', 'too deep')})."
            ) from error
        self.columns: list[str] = []
        """The columns that the formula reads, in order."""
        self.code_tested_columns: list[str] = []
        """The columns that it compares for equality with a literal other than 0."""
        for statement in statements:
            self._tree = statement.value if isinstance(statement, ast.Expr) else statement
            self._validate_tree(self._tree, 0)
        if len(statements) != 1:
            raise UserError("it must be one formula.")

    def _translate_token(self, match: re.Match[str]) -> str:
        """Replace a backticked column name by a placeholder and ^ by **. Quoted text is unchanged."""
        if match[2]:
            name = f"_column_{len(self._column_by_placeholder)}_"
            self._column_by_placeholder[name] = match[2]
            return name
        return match[1] or "**"

    def _validate_tree(self, node: ast.AST, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise UserError(f"it has more than {MAX_DEPTH} levels of nesting. Split it into several columns.")
        for child in self._validate_node(node):
            self._validate_tree(child, depth + 1)

    def _validate_node(self, node: ast.AST) -> Sequence[ast.AST]:
        """Return the children of `node` still to be validated. Raises UserError if it is not allowed."""
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
                return []
            case ast.Name():
                node.id = self._column_by_placeholder.get(node.id, node.id)
                if node.id not in self.columns and node.id not in ("TRUE", "FALSE"):
                    self.columns.append(node.id)
                return []
            case ast.Compare() if code_test := _parse_code_test(node):
                column, values = code_test
                if values != ["0"]:
                    self.code_tested_columns.append(self._column_by_placeholder.get(column.id, column.id))
                return [column]
            case ast.Compare() if all(type(operator) in OPERATORS for operator in node.ops):
                return [node.left, *node.comparators]
            case ast.BinOp() if type(node.op) in OPERATORS:
                return [node.left, node.right]
            case ast.UnaryOp() if type(node.op) in OPERATORS:
                return [node.operand]
            case ast.BoolOp():
                return node.values
            case ast.IfExp():
                return [node.test, node.body, node.orelse]
            case ast.Call(func=ast.Name() as function):
                if function.id.lower() not in FUNCTIONS:
                    raise UserError(f"there is no function {function.id}. There are {', '.join(FUNCTIONS)}.")
                function.id = function.id.lower()
                if node.keywords or len(node.args) not in FUNCTIONS[function.id][1]:
                    raise UserError(f"{function.id} is given the wrong number of values, or named ones.")
                return node.args
            case ast.Call():
                self._validate_node(node.func)
        description = _UNSUPPORTED_NODE_LABELS.get(type(node), "neither")
        detail = f" (.{node.attr})" if isinstance(node, ast.Attribute) else ""
        detail = f" ({node.names[0].name})" if isinstance(node, ast.Import) else detail
        raise UserError(
            f"a formula can hold only arithmetic and conditions, and a part of this is {description}{detail}."
        )

    def evaluate(self, columns: ColumnProvider, home_count: int) -> FloatArray:
        """Return the (homes,) values: NaN where the result depends on a blank or is not finite."""
        with np.errstate(all="ignore"):
            values = _ColumnEvaluator(columns).evaluate_node(self._tree)
        return np.where(np.isfinite(values), values, np.full(home_count, np.nan))


def _parse_code_test(node: ast.Compare) -> tuple[ast.Name, list[str]] | None:
    """Return the column and the literals of a test such as `kind == "flat"` or `kind not in (2, 3)`.

    Return None for any other comparison.
    """
    left = node.left
    right = node.comparators[0]
    if len(node.ops) > 1 or not isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
        return None
    is_list = isinstance(node.ops[0], ast.In | ast.NotIn)
    if isinstance(right, ast.Name) and not is_list:
        left, right = right, left
    values = [
        _format_literal(item)
        for item in (right.elts if is_list and isinstance(right, _SEQUENCE_NODES) else [right])
    ]
    return (left, values) if isinstance(left, ast.Name) and values and all(values) else None


def _format_literal(node: ast.expr) -> str:
    match node:
        case ast.Constant(value=str() as text):
            return text
        case ast.Constant(value=int() | float() as number) if number < 1e300:
            return str(number)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)) if (
            number < 1e300
        ):
            return str(-number)
    return ""


class _ColumnEvaluator:
    """Evaluates a validated syntax tree on arrays, with one value for each home."""

    def __init__(self, columns: ColumnProvider) -> None:
        self._columns = columns
        self._deadline = time.thread_time() + TIMEOUT_SECONDS

    def evaluate_node(self, node: ast.AST) -> Any:
        values = self._compute_values(node)
        if time.thread_time() > self._deadline:
            raise UserError(f"it takes more than {TIMEOUT_SECONDS:g} seconds. Split it into several columns.")
        return values

    def _compute_values(self, node: ast.AST) -> Any:
        evaluate = self.evaluate_node
        match node:
            case ast.Constant(value=int() | float() as number):
                return np.float64(number)
            case ast.Name(id="TRUE" | "FALSE"):
                return np.float64(node.id == "TRUE")
            case ast.Name():
                return self._columns.get_numbers(node.id)
            case ast.UnaryOp():
                return OPERATORS[type(node.op)](evaluate(node.operand))
            case ast.BinOp():
                return OPERATORS[type(node.op)](evaluate(node.left), evaluate(node.right))
            case ast.BoolOp():
                return reduce(OPERATORS[type(node.op)], map(evaluate, node.values))
            case ast.IfExp():
                return _evaluate_where(*map(evaluate, (node.test, node.body, node.orelse)))
            case ast.Compare():
                return self._evaluate_comparison(node)
            case ast.Call(func=ast.Name(id="isblank"), args=[ast.Name(id=name)]):
                return self._columns.is_blank(name)
            case ast.Call(func=ast.Name(id=name)):
                return FUNCTIONS[name][0](*map(evaluate, node.args))
        raise TypeError(f"node type {type(node).__name__} passed validation but has no evaluation")

    def _evaluate_comparison(self, node: ast.Compare) -> Any:
        if test := _parse_code_test(node):
            matches = self._columns.match_values(test[0].id, test[1])
            return matches if isinstance(node.ops[0], ast.Eq | ast.In) else 1 - matches
        left = self.evaluate_node(node.left)
        passes: FloatArray = np.ones(1)
        for operator, right in zip(node.ops, map(self.evaluate_node, node.comparators), strict=True):
            passes = _evaluate_and(passes, OPERATORS[type(operator)](left, right))
            left = right
        return passes
