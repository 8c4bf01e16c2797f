"""What must hold for any text at all. For a long run: `python -m tests.support.fuzzing CORPUS`."""

import sys
from unittest.mock import patch


def check_any_text(text):
    from rulekit.errors import RuleFileError
    from rulekit.language import parser
    from rulekit.language.printer import to_text
    from rulekit.runtime.reference import Interpreter

    def outcome():
        try:
            return parser.parse(text)
        except RuleFileError as error:
            assert error.problems
            assert all(
                1 <= p.line <= text.count("\n") + 1 and p.column >= 1 for p in error.problems
            )
            return error.problems

    result = outcome()
    with patch.object(parser, "WORTHWHILE_SIZE", 0):
        assert outcome() == result
    if not isinstance(result, tuple):
        assert parser.parse(to_text(result)) == result
        answer = Interpreter(result).run({item.name: None for item in result.inputs})
        assert answer.outcome < len(result.result.outcome_names)


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["rulekit"]):
        check_any_text("")
    atheris.Setup(sys.argv, lambda data: check_any_text(data.decode(errors="replace")))
    atheris.Fuzz()
