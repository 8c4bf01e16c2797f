"""The templates of an export target."""

import jinja2


def templates_for(target: str) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("rulekit.templates", target),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
