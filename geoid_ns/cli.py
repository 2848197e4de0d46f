"""The `geoid` command."""

import os
from dataclasses import dataclass
from typing import Annotated

import tyro
from tyro.conf import OmitArgPrefixes, OmitSubcommandPrefixes, arg

from geoid_ns.commands.doctor import Doctor
from geoid_ns.commands.export import Light, Mesh, Splat
from geoid_ns.commands.process import Process
from geoid_ns.commands.render import Render
from geoid_ns.commands.view import View
from geoid_ns.hook import hide_deprecations


@dataclass
class Export:
    """Write the scene for other programs."""

    kind: Annotated[Splat | Mesh | Light, arg(name="")]

    def main(self) -> None:
        self.kind.main()


def main(args: list[str] | None = None) -> None:
    # Torch's idle threads would spin, which on a busy machine starves the others. It reads this as it loads.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    hide_deprecations()
    commands = Process | View | Render | Export | Doctor
    tyro.cli(commands, prog="geoid", args=args, config=(OmitArgPrefixes, OmitSubcommandPrefixes)).main()  # type: ignore[call-overload]
