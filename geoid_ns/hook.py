"""Adds `geoid` to `ns-process-data`, whose subcommands are a fixed union with no plugin point.

It also quiets `ns-train geoid-splat`, which warns before it loads any plugin. geoid_hook.pth imports this at every
start of Python, so it imports nothing until one of those two is asked for.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

HOST, TRAINER = "nerfstudio.scripts.process_data", "nerfstudio.scripts.train"


class Finder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name in (HOST, TRAINER) and {"geoid", "geoid-splat"} & set(sys.argv[1:2]):
            hide_deprecations()
        if name != HOST:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_extend(module: "ModuleType") -> None:
                execute(module)
                _extend(module)

            spec.loader.exec_module = execute_and_extend  # type: ignore[method-assign]
        return spec


def hide_deprecations() -> None:
    """Nerfstudio's use of torch draws them, and users can do nothing about that. Python's -W option still wins."""
    import warnings

    warnings.filterwarnings("ignore", category=FutureWarning, module="torch|nerfstudio", append=True)


def _extend(host: "ModuleType") -> None:
    try:
        from typing import Annotated

        import tyro

        from geoid_ns.commands.process import Process

        host.Commands |= Annotated[Process, tyro.conf.subcommand(name="geoid")]  # type: ignore[attr-defined]
    except Exception as error:  # the stock subcommands must work whatever has happened to ours
        print(f"Geo-ID could not add its subcommand ({error!r}). Use `geoid process`.", file=sys.stderr)


def install() -> None:
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
