"""Microsoft's own parser of T-SQL. It runs on .NET, in a process of its own."""

import json
import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tests.support.needs import require

ROOT = Path(__file__).parents[2]


def errors(sql):
    parser = _parser()
    print(json.dumps(sql), file=parser.stdin, flush=True)
    return json.loads(parser.stdout.readline())


@cache
def _parser():
    """It ends when its input does."""
    is_there = find_spec("pythonnet") and os.environ.get("RULEKIT_SCRIPTDOM")
    require(is_there, "ScriptDom is not installed; .ci/run shows how to set RULEKIT_SCRIPTDOM")
    environment = os.environ | {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}  # so it needs no ICU
    command, pipe = [sys.executable, "-m", __name__], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment, cwd=ROOT)


def _serve():
    import pythonnet

    pythonnet.load("coreclr")
    import clr

    clr.AddReference(os.environ["RULEKIT_SCRIPTDOM"])
    from Microsoft.SqlServer.TransactSql.ScriptDom import TSql150Parser
    from System.IO import StringReader

    for line in sys.stdin:
        _, found = TSql150Parser(True).Parse(StringReader(json.loads(line)), None)
        print(json.dumps([f"line {error.Line}: {error.Message}" for error in found]), flush=True)


if __name__ == "__main__":
    _serve()
