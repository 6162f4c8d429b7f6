"""The code blocks and the command lines of the README and of docs/."""

import re
import shlex

from jaxleaf.cli.arguments import parse, split_command
from jaxleaf.cli.commands import COMMANDS
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"```(\w*)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    return [text for named, text in found if named in languages]


def commands(page):
    """The arguments of each line that calls jaxleaf, without those in brackets."""
    text = "".join(blocks(page, "", "sh")).replace("\\\n", " ")
    lines = re.findall(r"(?:^jaxleaf|python main\.py) (.*)", text, re.MULTILINE)
    return [re.sub(r"\[.*?\]", "", line) for line in lines]


def run_first_command(page, *more_flags):
    """Runs the first command of a page of docs/, and returns the result that it would print."""
    name, rest = split_command(shlex.split(commands(ROOT / "docs" / page)[0], comments=True))
    return COMMANDS[name].run(**parse(name, [*rest, *more_flags]))
