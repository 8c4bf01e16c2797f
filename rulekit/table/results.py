"""The columns that scoring gives, in `predict` and in SQL alike."""

from collections.abc import Sequence

from rulekit.errors import SettingError
from rulekit.language.program import Output
from rulekit.table.options import OutputOptions

# Text that a spreadsheet would run: a formula, or a sign before a call or a link to another file.
# Keys and labels such as -5, +, +44 (0)20 and @ann call nothing there, and must still join.
FORMULA = r"(?s)^\s*(=.|[-+@][\W\d_]*[^\W\d_].*[(|!\[])"


def result_names(output: Output, wanted: OutputOptions) -> list[str]:
    """The names of the columns that follow the kept ones."""
    if wanted.proba and output.classes is None:
        raise SettingError("these rules predict a number, so they have no probabilities")
    labels = [str(c).lower() if isinstance(c, bool) else c for c in output.classes or ()]
    ours = ["prediction", *(f"p_{label}" for label in labels if wanted.proba)]
    ours += ["rule"] if wanted.explain else []
    ours += [*wanted.emit, *(f"reason_{rank}" for rank in range(1, wanted.reasons + 1))]
    ours += ["fingerprint"] if wanted.fingerprint else []
    if twice := next((name for name in wanted.emit if ours.count(name) > 1), None):
        raise SettingError(f"--emit {twice} would give the result two columns of that name")
    names = [wanted.prefix + name for name in ours]
    refuse_collisions(wanted.keep, names)
    return names


def refuse_collisions(keep: Sequence[str], names: Sequence[str]) -> None:
    for position, name in enumerate(keep):
        if name in keep[:position]:
            raise SettingError(f'the column "{name}" is kept twice')
        if name in names:
            raise SettingError(
                f'the kept column "{name}" would collide with a column of the result; '
                "set the result's columns apart with a prefix, as in --prefix new_"
            )
