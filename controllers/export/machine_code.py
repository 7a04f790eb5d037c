"""The policy's kernels as a static library, compiled from the very LLVM code that Python runs."""

import struct
from collections.abc import Sequence
from functools import lru_cache

import llvmlite.binding as llvm
from numba import from_dtype

from intervalq.controllers.linear.records import CONSTANTS, FLIGHT
from intervalq.controllers.linear.tracking import KERNELS
from intervalq.models.errors import RunError

# Each library's LLVM triple, and the oldest kind of processor that it runs on. The searches break ties by rounding, so
# only a library that fuses multiplications and additions, as Python does on a present-day computer, chooses alike.
ARCHITECTURES = {
    "x86_64": ("x86_64-unknown-linux-gnu", "x86-64-v3"),
    "x86_64-sse2": ("x86_64-unknown-linux-gnu", "x86-64"),
    "aarch64": ("aarch64-unknown-linux-gnu", "generic"),
}
ARCHIVE = b"!<arch>\n"
MEMBER = "intervalq.o"
FROM_C = "memcpy", "memmove", "memset", "sqrt"


def _linked_kernels(prefix: str) -> llvm.ModuleRef:
    """One module that offers each kernel as `PREFIX_kernel_NAME`, and holds nothing that they do not need."""
    signature, module = (from_dtype(CONSTANTS)[::1], from_dtype(FLIGHT)[::1]), llvm.parse_assembly("")
    public = {}
    for name, kernel in KERNELS.items():
        kernel.compile(signature)
        compiled = kernel.overloads[signature]
        # Unlike `inspect_llvm`, this has the code of a kernel that came from the cache.
        part = llvm.parse_bitcode(compiled.library._get_module_for_linking().as_bitcode())
        part.get_function(compiled.fndesc.llvm_func_name).linkage = "external"
        module.link_in(part)
        public[compiled.fndesc.llvm_func_name] = f"{prefix}_kernel_{name}"
    for value in *module.functions, *module.global_variables:
        if value.name in public:
            value.name = public[value.name]
        elif not value.is_declaration:
            value.linkage = "internal"
    return module


def _object_code(module: llvm.ModuleRef, architecture: str) -> bytes:
    """Optimizing again could reorder the arithmetic, so the only pass drops numba's wrappers for Python."""
    triple, processor = ARCHITECTURES[architecture]
    machine = llvm.Target.from_triple(triple).create_target_machine(processor, opt=3, reloc="pic", codemodel="small")
    module.triple, module.data_layout = triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    needed = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    if foreign := [name for name in needed if not name.startswith("llvm.") and name not in FROM_C]:
        raise RunError(
            f"The kernels call {foreign[0]}, which a C program does not have. Unset any NUMBA_ variables, or else "
            "report this with your version of numba."
        )
    return machine.emit_object(module)


def _member(name: str, contents: bytes) -> bytes:
    """A member of an `ar` archive. Its header has the name, time, owner, group, mode and size."""
    header = f"{name + '/':<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(contents):<10}`\n"
    return header.encode() + contents + b"\n" * (len(contents) % 2)


def _archive(code: bytes, symbols: Sequence[str]) -> bytes:
    """A System V archive of one object. Its nameless first member says where each symbol is."""

    def index(offset: int) -> bytes:
        places = struct.pack(f">{1 + len(symbols)}I", len(symbols), *[offset] * len(symbols))
        return _member("", places + "".join(f"{symbol}\0" for symbol in symbols).encode())

    return ARCHIVE + index(len(ARCHIVE + index(0))) + _member(MEMBER, code)


@lru_cache(len(ARCHITECTURES))
def static_library(prefix: str, architecture: str) -> bytes:
    """The kernels for one of the `ARCHITECTURES`. No compiler or archiver need be installed."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    code = _object_code(_linked_kernels(prefix), architecture)
    return _archive(code, [f"{prefix}_kernel_{name}" for name in KERNELS])
