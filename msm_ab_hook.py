"""Registers msm-ab's tasks and back end with lm_eval at the moment that lm_eval is imported.

msm_ab_hook.pth loads this file in every Python process of the environment, so it imports only what
the interpreter has loaded already, and never raises. MSMAB_NO_HOOK=1 turns it off.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_PATCH_FUNCTION_BY_MODULE = {
    "lm_eval.tasks.manager": "register_msm_ab_tasks",
    "lm_eval.models": "register_msmab_model",
    "lm_eval.evaluator": "add_loading_checks_to_simple_evaluate",
    "lm_eval._cli.run": "add_results_table_to_lm_eval_command",
}


class _LoaderThatPatchesLmEval:
    """Loads an lm_eval module with its real loader, and then applies msm-ab's patch to it."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        try:
            from msm_ab_tools.harness import discovery

            getattr(discovery, _PATCH_FUNCTION_BY_MODULE[module.__name__])()
        except Exception as error:
            print(f"msm-ab could not add itself to lm_eval: {error!r}", file=sys.stderr)


class _LmEvalImportHook:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in _PATCH_FUNCTION_BY_MODULE:
            return None
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None and spec.loader is not None:
                    spec.loader = _LoaderThatPatchesLmEval(spec.loader)  # type: ignore[assignment]
                    return spec
        return None


def install() -> None:
    switched_off = os.environ.get("MSMAB_NO_HOOK", "") not in ("", "0")
    if not switched_off and not any(isinstance(f, _LmEvalImportHook) for f in sys.meta_path):
        sys.meta_path.insert(0, _LmEvalImportHook())
