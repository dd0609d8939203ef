"""How functions are compiled and kept on disk, and how compiled code calls one by its address."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import make_array, populate_array

_PACKAGE = __name__.removesuffix("_numerics.compilation")
_ARITHMETIC: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
_OPTIONS: dict[str, Any] = _ARITHMETIC | {"no_cfunc_wrapper": True}
_IN_PLACE: dict[str, Any] = _OPTIONS | {"_nrt": False}


@cache
def source_hash() -> str:
    """A hash of the whole package's source, as it was when it was imported."""
    files = sorted(Path(__file__).parent.parent.rglob("*.py"))
    sources = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(__name__.encode() + sources).hexdigest()[:8]


class _DiskCache(FunctionCache):
    """Numba's own key misses an edit to a function that is called, so ours is in the name."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return signature, codegen.magic_tuple()

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # on a full disk, the next process compiles again
            super().save_overload(signature, result)


def _keep_on_disk(compiler: Any, function: Callable[..., Any]) -> None:
    function.__qualname__ += f"_{source_hash()}"
    with suppress(RuntimeError):  # there is no folder that can be written to
        compiler._cache = _DiskCache(function)


class _Wide(JITCodeLibrary):
    """Code whose loops use 512-bit vectors where there are any. On Intel's chips LLVM would not."""

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            set.add(function.attributes, '"prefer-vector-width"="512"')  # unknown to llvmlite
        super().add_ir_module(module)


class _SelfContained(JITCodeLibrary):
    """Code that calls only its own copies of other functions, as it must when read from disk.

    A process that has just compiled it holds other copies too, which may round differently.
    """

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"


class _LinkedOnly(JITCodeLibrary):
    """Code that is left to its callers to optimise and to turn into instructions.

    Numba would do both at each level of calls, to all that lies below it.
    """

    codegen = property(lambda self: _WithoutEnvironments(self._codegen))

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _WithoutEnvironments:
    """Code with no instructions has no place for the Python objects that `print` would need."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return (lambda *_: None) if name == "set_env" else getattr(self._codegen, name)


def _compiler_into(kind: type[JITCodeLibrary]) -> type[Compiler]:
    class Into(Compiler):
        def __init__(self, typing_context: Any, context: Any, _: None, *rest: Any) -> None:
            library = kind(context.codegen(), _PACKAGE)
            library.enable_object_caching()
            super().__init__(typing_context, context, library, *rest)

    return Into


_INLINED: dict[str, Any] = _IN_PLACE | {
    "forceinline": True,
    "pipeline_class": _compiler_into(_Wide),
}


def compiled(function: Callable[..., Any], owner: type | None = None) -> Any:
    """Compile on first use, keep the result on disk, and run without Python's global lock.

    The function may be a closure with an `owner`, as for `addressable`.
    """
    compiler = _compiler_into(_SelfContained)
    dispatcher = numba.njit(function, nogil=True, pipeline_class=compiler, **_OPTIONS)
    if (owner or function).__module__.startswith(_PACKAGE):
        _keep_on_disk(dispatcher, function)
    return dispatcher


def internal(function: Callable[..., Any]) -> Any:
    """Compile for compiled callers only, which saves building a way in from Python.

    Such a function cannot `print`.
    """
    return register_jitable(pipeline_class=_compiler_into(_LinkedOnly), **_OPTIONS)(function)


def in_place(function: Callable[..., Any]) -> Any:
    """As `internal`, for a function that neither makes an array nor returns one.

    Numba then counts no references, each of which costs as much as a trial's density.
    """
    return register_jitable(**_IN_PLACE)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """As `in_place`, but compiled into the body of each caller, as a vectorised loop needs."""
    return numba.njit(function, **_INLINED)


def summing(function: Callable[..., Any]) -> Any:
    """As `inlined`, and free to add in any order, so that a loop which sums is vectorised."""
    options: dict[str, Any] = _INLINED | {"fastmath": {"contract", "nsz", "reassoc"}}
    return numba.njit(function, **options)


def _reserve(typing_context: Any, count: Any) -> Any:
    """A constant number of floats, for code that may make no array. It must not be returned."""
    kind = types.Array(types.float64, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, size = make_array(kind)(context, builder), context.get_constant(types.intp, 8)
        data = cgutils.alloca_once(builder, ir.DoubleType(), size=count.literal_value)
        # A loop of a known length would be unrolled, and then never vectorised.
        conceal = ir.InlineAsm(ir.FunctionType(size.type, [size.type]), "", "=r,0")
        populate_array(
            array, data, [builder.call(conceal, values)], [size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return kind(count), generate


on_stack: Any = intrinsic(prefer_literal=True)(_reserve)


def _column(typing_context: Any, matrix: Any, index: Any) -> Any:
    """`matrix[:, index]`. A slice would hide from a loop that columns are neighbours in memory."""
    assert matrix.ndim == 2 and matrix.layout == "C"
    kind = matrix.copy(ndim=1, layout="A")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = make_array(matrix)(context, builder, values[0])
        view = make_array(kind)(context, builder)
        data = builder.gep(given.data, [values[1]], inbounds=True)
        rows, stride = (builder.extract_value(x, 0) for x in (given.shape, given.strides))
        populate_array(view, data, [rows], [stride], itemsize=given.itemsize, meminfo=None)
        return view._getvalue()

    return kind(matrix, types.intp), generate


column_of: Any = intrinsic(_column)


def named_apart(function: Callable[..., Any], owner: type, *kind: bool) -> Callable[..., Any]:
    """Name a closure for what it closes over. Code from disk finds its functions by name."""
    flags = "".join(f"{flag:d}" for flag in kind)
    module = hashlib.sha256(owner.__module__.encode()).hexdigest()[:4]
    function.__qualname__ = f"{function.__name__}_{owner.__name__}_{module}{flags}"
    return function


def addressable(function: Callable[..., int], arguments: Any, owner: type) -> CFunc:
    """Compile now, for arguments of these types, to a function with an `address` for a `caller`.

    It is a closure over the functions of a class, its `owner`, and is `named_apart`. It is kept on
    disk only if that class is in this package, since an edit anywhere else would go unnoticed.
    """
    signature, options = (tuple(arguments), types.int64), _ARITHMETIC | {"_nrt": False}
    result = CFunc(function, signature, {}, options, pipeline_class=_compiler_into(_Wide))
    if owner.__module__.startswith(_PACKAGE):
        _keep_on_disk(result, function)
    result.compile()
    return result


def caller(arguments: Any) -> Any:
    """For compiled code: a function that calls an address with a tuple of this Numba type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, given = values[0], cgutils.unpack_tuple(builder, values[1])
        prototype = ir.FunctionType(ir.IntType(64), [value.type for value in given])
        return builder.call(builder.inttoptr(address, prototype.as_pointer()), given)

    def call(typing_context: Any, address: Any, given: Any) -> Any:
        return types.int64(types.int64, arguments), generate

    return intrinsic(call)
