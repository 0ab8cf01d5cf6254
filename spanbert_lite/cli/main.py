"""The `spanbert-lite` program. Flags come from the settings dataclasses; torch loads late."""

import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

import tyro

from spanbert_lite import __version__
from spanbert_lite.cli.demo import DemoSettings, demo
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.report import InputError, is_main_process


def pretrain(settings: PretrainSettings) -> None:
    from spanbert_lite.pretraining.spanbert import pretrain

    run = pretrain(**vars(settings))
    if is_main_process():
        print(json.dumps(run.metrics))


COMMANDS: dict[str, tuple[Any, Callable[[Any], None]]] = {
    "pretrain": (PretrainSettings, pretrain),
    "demo": (DemoSettings, demo),
}


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):  # a Windows pipe cannot encode every piece
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    name, *flags = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help", "--version"):
        print(__version__ if name == "--version" else _usage())
        return
    try:
        if name not in COMMANDS:
            raise InputError(f"There is no command {name!r}.\n\n{_usage()}")
        settings, command = COMMANDS[name]
        config = (tyro.conf.FlagCreatePairsOff,)
        command(tyro.cli(settings, args=flags, prog=f"spanbert-lite {name}", config=config))
    except InputError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped.", file=sys.stderr)
        sys.exit(130)


def _usage() -> str:
    lines = [f"  {name:<10}{settings.__doc__}" for name, (settings, _) in COMMANDS.items()]
    return "\n".join(["usage: spanbert-lite COMMAND [--help]", "", *lines])
