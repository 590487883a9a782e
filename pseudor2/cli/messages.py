"""Put the library's messages in the words of the command that was typed."""

import json
import re
import shlex
from collections.abc import Iterator

import click

_RENAMED = {"rng": "--seed", "n_jobs": "--jobs"}
_FLAGS = {
    "penalty='firth'": "--firth",
    "cov_type='robust'": "--robust",
    "missing='each'": "--own-rows",
}
_QUOTED = r"""'[^']*'|"[^"]*\""""
_VALUE = rf"{_QUOTED}|\[(?:[^][]|\[[^][]*\])*\]|\.\.\.|-?\d[\d_]*(?:\.\d+)?|True|False|None"
_JSON = r'"(?:[^"\\]|\\["\\])*"'
_MENTION = re.compile(
    rf"(?<!\w)(?:{_QUOTED})|--[\w-]+(?: \S+=\S+)?"  # the user's own text, and options as they are
    rf"|(?<![\w.])(?P<name>[a-z_]+)=(?P<value>{_VALUE})?(?![\w=])"
    r"|(?P<bare>^[a-z_]+(?= )|(?<![\w.])[a-z]+_[a-z_]+\b(?!\())"
)
_CALL = re.compile(  # pr.fit(..., penalty='firth'), or pr.fit("y ~ x", data, link="probit")
    rf"(?:(?:pr\.)?\w+\(\.\.\., |survey=pr\.Survey\(|pr\.fit\((?P<formula>{_JSON}), data)"
    rf"(?P<arguments>(?:{_QUOTED}|[^()'\"])*)\)"
)


def for_command(message: str, command: click.Command) -> str:
    """Write each Python argument in `message` as the option of `command` that sets it.

    An argument is recognised as ``name=value``, as ``name=``, by the underscore in its name, or as
    the uncapitalised first word. One that the command does not offer is left as it is.
    """
    return _arguments_as_options(calls_as_options(" ".join(message.split()), command), command)


def calls_as_options(text: str, command: click.Command) -> str:
    """Write only the suggested calls as they are typed, so that users' own text stays as it is."""

    def reword(call: re.Match[str]) -> str:
        arguments = re.findall(rf"(?:{_VALUE}|[^,\s])+", call["arguments"])
        words = [_arguments_as_options(argument, command) for argument in arguments]
        if not all(word.startswith("--") or word == "..." for word in words):
            return call[0]
        if call["formula"]:
            words[:0] = f"pseudor2 {command.name} DATA", shlex.quote(json.loads(call["formula"]))
        return " ".join(words)

    return _CALL.sub(reword, text)


def _arguments_as_options(text: str, command: click.Command) -> str:
    options = list(_options(command))
    offered = {flag for option in options for flag in option.opts}
    flags = {option.name: option.opts[0] for option in options if option.name != "context"}
    flags |= {flag[2:].replace("-", "_"): flag for flag in offered}
    flags |= {name: flag for name, flag in _RENAMED.items() if flag in offered}

    def reword(match: re.Match[str]) -> str:
        if (switch := _FLAGS.get(match[0].replace('"', "'"))) in offered:
            return str(switch)
        flag, value = flags.get(match["name"] or match["bare"]), match["value"]
        if flag is None or value in ("None", "False"):
            return match[0]
        if value in (None, "True", "...", "[...]"):
            return flag
        lists = re.findall(r"\[([^][]*)\]", value) or [value]
        return " ".join(f"{flag} {_typed(items)}" for items in lists)

    return _MENTION.sub(reword, text)


def _options(command: click.Command) -> Iterator[click.Option]:
    yield from (param for param in command.params if isinstance(param, click.Option))
    if isinstance(command, click.Group):
        for inner in command.commands.values():
            yield from _options(inner)


def _typed(items: str) -> str:
    """Spell Python values as they are typed in a shell."""
    values = re.findall(rf"{_QUOTED}|[^,\s]+", items)
    return shlex.quote(",".join(v[1:-1] if v[0] in "'\"" else v.replace("_", "") for v in values))
