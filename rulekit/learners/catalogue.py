"""The learners and their settings, in words."""

import textwrap
from dataclasses import dataclass

from rulekit.learners.registry import DEFAULT_LEARNER, learner_named
from rulekit.learners.settings import declared

_WIDTH = 88


@dataclass(frozen=True)
class Catalogue:
    names: tuple[str, ...]
    in_full: bool

    def to_dict(self) -> dict[str, object]:
        return {name: _facts(name) for name in self.names}

    def __str__(self) -> str:
        if self.in_full:
            return "\n\n".join(map(_explained, self.names))
        hint = "`rulekit learners NAME` explains each setting; change one with --set KEY=VALUE."
        title = f"Learners (the default is {DEFAULT_LEARNER})"
        return "\n".join([title, *map(_line, self.names), "", hint])


def _facts(name: str) -> dict[str, object]:
    learner = learner_named(name)
    settings = {
        name: {"default": item.default, "accepts": item.accepts, "help": item.help}
        for name, item in declared(learner.settings).items()
    }
    return {"summary": learner.summary, "takes_form": learner.is_tree, "settings": settings}


def _line(name: str) -> str:
    learner = learner_named(name)
    summary = _hung(learner.summary.rstrip("."), 14)
    settings = _hung(f"settings: {', '.join(declared(learner.settings)) or 'none'}", 14)
    return f"  {name:12}{summary}\n{'':14}{settings}"


def _explained(name: str) -> str:
    learner = learner_named(name)
    lines = [f"{name}: {learner.summary.rstrip('.')}"]
    for item in declared(learner.settings).values():
        lines += [f"  {item.name}={str(item.default).lower()}", " " * 6 + _hung(item.explained, 6)]
    if learner.is_tree:
        lines.append("  Takes --form tree, paths or simple.")
    return "\n".join(lines)


def _hung(text: str, indent: int) -> str:
    return ("\n" + " " * indent).join(textwrap.wrap(text, _WIDTH - indent))
