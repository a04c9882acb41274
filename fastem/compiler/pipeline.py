"""Numba's compiler, without the work that code which never allocates has no use for."""

from typing import Any

from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager

# Left out are closures, unrolling and the like, and the pass that frees each variable after its
# last use, which alone doubles the code to be lowered.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class Lean(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = PassManager("fastem")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        if self.state.library is None:
            name = self.state.func_id.func_qualname
            self.state.library = _OptimisedOnce(self.state.targetctx.codegen(), name)
            self.state.library.enable_object_caching()
        return [manager]


class _OptimisedOnce(codegen.JITCodeLibrary):
    """Numba optimises twice, in order to prune reference counts in between."""

    def _optimize_final_module(self) -> None:
        passes = self._codegen._module_pass_manager()
        # Numba 0.61 has LLVM's older pass manager, which needs no builder.
        manager, *builder = passes if isinstance(passes, tuple) else (passes,)
        manager.run(self._final_module, *builder)


class Unfinished(codegen.JITCodeLibrary):
    """Code that is left for the entry that uses it to link, optimise and assemble.

    Numba would do all three at every level of the call tree, at several times the cost.
    """

    may_abandon = False
    attributes: tuple[str, ...] = ()

    def add_ir_module(self, module: Any) -> None:
        # Once the module is parsed, llvmlite before 0.48 would mark the return value instead.
        function = next(function for function in module.functions if not function.is_declaration)
        if self.attributes:
            function.attributes.discard("noinline")  # NUMBA_DEBUGINFO adds it to every function
        function.attributes.update(self.attributes)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True
