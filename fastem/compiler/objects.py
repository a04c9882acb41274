"""Put compiled functions into an object file, for the system's linker."""

from llvmlite import binding
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock

from .jit import Code
from .machine import FEATURES


def object_file(functions: dict[str, Code]) -> bytes:
    """Position-independent code that defines these names, and exports none from a library.

    Numba's own machine code holds absolute addresses, so its optimised IR is assembled again.
    """
    with global_compiler_lock:
        target = binding.Target.from_triple(binding.get_process_triple())
        machine = target.create_target_machine(
            binding.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME,
            ",".join(FEATURES),
            int(config.OPT),
            reloc="pic",
            codemodel="small",
        )
        whole = binding.parse_assembly("")
        for symbol, (library, name) in functions.items():
            module = library._get_module_for_linking().clone()
            # Linking drops what is internal and unused, such as the wrappers that call Python.
            for value in (*module.functions, *module.global_variables):
                if not value.is_declaration:
                    value.linkage = "internal"
            function = module.get_function(name)
            function.name, function.linkage, function.visibility = symbol, "external", "hidden"
            whole.link_in(module)
        return machine.emit_object(whole)
