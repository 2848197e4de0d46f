"""The `geoid` command."""

import tyro

from geoid_ns.commands.process import Process


def main(args: list[str] | None = None) -> None:
    commands = {"process": Process}
    tyro.extras.subcommand_cli_from_dict(commands, prog="geoid", args=args).main()  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
