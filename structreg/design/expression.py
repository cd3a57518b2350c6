"""One Python expression of a formula, bound to columns and to the caller's names."""

import ast
import builtins
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from structreg.design.caller import snapshot
from structreg.design.cleaning import add_levels, align, require_columns
from structreg.design.syntax import BENCHMARK_TERM
from structreg.design.table import Table
from structreg.design.transforms import FUNCTIONS, Labels, Learnt, Powers


@dataclass
class Expression:
    """Code that maps each row of a table to a value.

    Attributes
    ----------
    code : str
        The text as written.
    tree : ast.expr
        The same with columns read through ``_column``, and other names held in `names`.
    variables : list of str
        The columns that it reads. A lag is a column of its own.
    """

    code: str
    tree: ast.expr
    variables: list[str]
    names: dict[str, Any]

    @cached_property
    def text(self) -> str:
        """The code in one spelling, whatever its spaces and quotes."""
        return ast.unparse(self.tree)

    @property
    def column(self) -> str | None:
        """The column, if the expression is nothing else."""
        return _column_name(self.tree)

    @cached_property
    def logged(self) -> str | None:
        """The column, if the expression is its natural logarithm."""
        return _column_name(self._log_argument) if self._log_argument else None

    @property
    def is_log(self) -> bool:
        """Whether the expression is the natural logarithm of anything."""
        return self._log_argument is not None

    @cached_property
    def _log_argument(self) -> ast.expr | None:
        node = self.tree
        while isinstance(node, ast.Call) and len(node.args) == 1 and _column_name(node) is None:
            function = self.names.get(getattr(node.func, "id", ""))
            if isinstance(node.func, ast.Attribute):
                function = getattr(self.names.get(getattr(node.func.value, "id", "")), node.func.attr, None)
            if function is np.log:
                return node.args[0]
            if function is not FUNCTIONS["I"]:
                break
            node = node.args[0]
        return None

    @cached_property
    def _compiled(self) -> CodeType:
        return _compile(self.tree)

    def __call__(self, table: Table) -> Any:
        if (column := self.column) is not None:
            return table[column]
        return self._run(self._compiled, table)

    def argument(self, table: Table) -> Any:
        """Evaluate the first argument of the outermost call, such as a spline's input."""
        called = isinstance(self.tree, ast.Call) and self.tree.args
        return self._run(_compile(called[0]), table) if called else None

    def learn(self, table: Table) -> Any:
        """Evaluate on the sample, fixing transforms and summaries such as ``x.mean()`` for good."""
        value = self(table)
        if getattr(value, "dtype", None) == np.float64 and not np.isfinite(np.asarray(value)).all():
            return value  # to be refused by the caller
        if self.column is not None or self._is_rowwise(value, table):
            return value
        self.tree = _Freezer(self, table).visit(self.tree)
        del self._compiled
        if not self._is_rowwise(value, table):
            raise ValueError(
                f"{self.code} depends on other rows, so it cannot be evaluated on new data. Use center(x), "
                "standardize(x) or lag(x, k), or store it as a column first."
            )
        return value

    def _is_rowwise(self, value: Any, table: Table) -> bool:
        """Check that a few rows give the same values alone as they gave among the rest."""
        whole = _values(value)
        if np.ndim(whole) == 0 or len(whole) != len(table):
            raise ValueError(f"{self.code} must give one value for each row. Use a column of the data in it.")
        table = table.select(self.variables)
        picks = [np.linspace(len(table) - 1, 0, min(len(table), 7)).astype(int)]
        picks += [
            np.array([pick(table[name])])
            for name in self.variables[:1]
            if table.is_numeric(name)
            for pick in (np.argmin, np.argmax)
        ]
        for rows in picks:
            try:
                alone, among = np.asarray(_values(self(table.take(rows)))), np.asarray(whole[rows])
            except ValueError:
                return False
            if alone.size != among.size:
                return False
            alone = alone.reshape(among.shape)
            if not (
                np.allclose(alone, among, 1e-9, 1e-12, True) if among.dtype.kind == "f" else (alone == among).all()
            ):
                return False
        return True

    def _run(self, code: CodeType, table: Table) -> Any:
        def column(name: str, as_is: bool = False) -> Any:
            values = table[name]
            if not as_is:  # as floats, integers cannot overflow
                values = values.astype(float) if values.dtype.kind in "iu" else np.asarray(values)
            return pd.Series(values, copy=False)

        try:
            with np.errstate(all="ignore"):
                return eval(code, {**self.names, "_column": column})
        except Exception as error:
            text = [name for name in self.variables if isinstance(table[name], pd.Categorical)]
            hint = f" Column {text[0]!r} holds labels such as {table[text[0]][0]!r}." if text else ""
            raise ValueError(f"{self.code} cannot be evaluated: {error}.{hint}") from error


@dataclass
class Scope:
    """The names that formulas can see, and a record of those they use.

    Attributes
    ----------
    frame : DataFrame
        The data. Vectors from the caller's names are added to it.
    namespace : Mapping
        The caller's names.
    used : dict
        Copies of the caller's names that were used.
    numbers : set
        Columns used outside ``C()``.
    lags : dict
        For each lag column, its expression and distance, in the order of building.
    """

    frame: pd.DataFrame
    namespace: Mapping[str, Any]
    used: dict[str, Any] = field(default_factory=dict)
    numbers: set[str] = field(default_factory=set)
    lags: dict[str, tuple[Expression, int]] = field(default_factory=dict)

    def column(self, name: str) -> Expression:
        """Return the expression that is one column, whatever its name."""
        binder = _Binder(self, name)
        return Expression(name, binder.read(name), [name], {})

    def lag(self, inner: Expression, distance: int) -> str:
        """Ask for a lag column, and return its name."""
        name = f"lag({inner.column if (inner.column or '').isidentifier() else inner.code}, {distance})"
        self.lags.setdefault(name, (inner, distance))
        return name

    def bind(self, code: str) -> Expression:
        """Resolve the names in `code`."""
        if code.isidentifier() and code in self.frame.columns:
            return self.column(code)
        try:
            tree = ast.parse(code.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise ValueError(
                f'{code!r} is not a valid term. Write a name with spaces or symbols as Q("my name").'
            ) from None
        binder = _Binder(self, code)
        return Expression(code, binder.visit(tree), list(binder.variables), binder.names)

    def lookup(self, name: str, called: bool) -> Any:
        """Find a name that is not a column. The formula functions cannot be shadowed by mistake."""
        if name == "np":
            return np
        if name in self.namespace and (name not in FUNCTIONS or not called):
            self.used[name] = snapshot(self.namespace[name])
            return self.used[name]
        if name in FUNCTIONS or hasattr(builtins, name):
            return FUNCTIONS.get(name) or getattr(builtins, name)
        if called:
            hint = f" Write np.{name}." if hasattr(np, name) else ""
            raise ValueError(f"The formula calls {name}(), which is not defined.{hint}")
        return require_columns([name], self.frame.columns, "data")


class _Binder(ast.NodeTransformer):
    """Rewrite columns and lags as calls of ``_column``, and collect every other name."""

    def __init__(self, scope: Scope, code: str) -> None:
        self.scope, self.code, self.categorical = scope, code, False
        self.variables: dict[str, None] = {}
        self.names: dict[str, Any] = {}
        self.local: set[str] = set()

    def read(self, name: str) -> ast.expr:
        self.variables[name] = None
        if not self.categorical:
            self.scope.numbers.add(name)
        return ast.Call(ast.Name("_column", ast.Load()), [ast.Constant(name), ast.Constant(self.categorical)], [])

    def visit_Name(self, node: ast.Name) -> ast.expr:
        frame, name = self.scope.frame, node.id
        if name in self.local:
            return node
        add_levels(frame, [name])
        if name in frame.columns:
            return self.read(name)
        value = self.scope.lookup(name, called=False)
        if (
            isinstance(value, pd.Series)
            or isinstance(value, np.ndarray | list)
            and len(frame) > 9
            and np.shape(value) == (len(frame),)
        ):
            frame[name] = align(self.scope.used.pop(name), frame.index, name)
            return self.read(name)
        self.names[name] = value
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id == "np":
            self.names["np"] = np
            return node
        return self.generic_visit(node)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.local |= {argument.arg for argument in node.args.args}
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.BitXor):
            raise ValueError(f"{self.code}: '^' is not a power in Python. Write poly(x, 2) or I(x**2).")
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name):
            return self.generic_visit(node)
        name = node.func.id
        if name == "benchmark":
            if self.code != BENCHMARK_TERM:
                raise ValueError(f"{self.code}: benchmark() takes no arguments and must be a term of its own.")
            return self.read(BENCHMARK_TERM)
        if name == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            require_columns([str(node.args[0].value)], self.scope.frame.columns, "data")
            return self.read(str(node.args[0].value))
        if name == "lag":
            return self.read(self.register_lag(node))
        function = self.scope.lookup(name, called=True)
        if transform := getattr(function, "__patsy_stateful_transform__", None):
            function = Learnt(transform)
        alias = f"_{name}_{len(self.names)}"
        self.names[alias] = function
        outer, self.categorical = self.categorical, self.categorical or name == "C" and _is_plain(node.args[:1])
        arguments = [self.visit(argument) for argument in node.args]
        self.categorical = outer
        return ast.Call(ast.Name(alias, ast.Load()), arguments, [self.visit(keyword) for keyword in node.keywords])

    def register_lag(self, node: ast.Call) -> str:
        extra = node.args[1:] + [keyword.value for keyword in node.keywords if keyword.arg == "k"]
        distance: Any = 1 if not extra else getattr(extra[0], "value", None)
        if extra and isinstance(extra[0], ast.Name):
            distance = self.scope.lookup(extra[0].id, called=False)
        valid = isinstance(distance, int | np.integer) and 0 <= distance <= 100_000
        if not node.args or len(node.args) + len(node.keywords) != 1 + len(extra) or len(extra) > 1 or not valid:
            raise ValueError(f"{self.code}: write lag(x, k), with k a whole number of periods from 0 to 100,000.")
        code = ast.unparse(node.args[0])
        labels = {name for name in self.scope.frame.columns if name not in self.scope.numbers}
        inner = self.scope.bind(code)
        if self.categorical:
            self.scope.numbers -= labels
        return self.scope.lag(inner, int(distance))


class _Freezer(ast.NodeTransformer):
    """Replace each call that summarises the sample in one number by that number."""

    def __init__(self, expression: Expression, table: Table) -> None:
        self.expression, self.table = expression, table

    def visit_Call(self, node: ast.Call) -> ast.AST:
        value = self.expression._run(_compile(node), self.table)
        return ast.Constant(float(value)) if isinstance(value, float | np.number) else self.generic_visit(node)


def _is_plain(arguments: list[ast.expr]) -> bool:
    """Whether an argument of ``C`` is a column or its lag, with no arithmetic."""
    return all(
        isinstance(node, ast.Name) or getattr(getattr(node, "func", None), "id", "") in ("Q", "lag")
        for node in arguments
    )


def _column_name(node: Any) -> str | None:
    return node.args[0].value if getattr(getattr(node, "func", None), "id", "") == "_column" else None


def _compile(tree: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(tree)), "<formula>", "eval")


def _values(value: Any) -> Any:
    value = value[0] if isinstance(value, Labels | Powers) else value
    return (
        value.array
        if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype) and hasattr(value, "array")
        else value
        if isinstance(value, pd.Categorical)
        else np.asarray(value)
    )
