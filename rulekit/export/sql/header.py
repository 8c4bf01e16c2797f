"""Users' text in comments, where it must stay a comment for every engine, shell and template."""

import json
import re
from dataclasses import asdict

from rulekit.export.sql.options import Options


def comment_text(text: str) -> str:
    return re.sub(r"[^\w .,=<>()+-]", "_", text)


def options_text(options: Options) -> str:
    """One line of ASCII JSON that no template engine would act on."""
    text = json.dumps({key: value for key, value in asdict(options).items() if value})
    return re.sub(r"[$;%]|\{(?=[{%#])", lambda found: f"\\u{ord(found[0]):04x}", text)
