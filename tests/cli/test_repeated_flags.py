"""No command drops the value of a repeated flag silently."""

import argparse
import subprocess
from importlib import import_module

import pytest

from laddernmt_fairseq import cli
from tests.support.paths import ROOT

VALUES = [("1", "2"), ("1,2", "2,1"), ("http://a.example", "http://b.example")]


def parser_of(module):
    parser = cli._Parser()
    module.add_arguments(parser)
    cli.extensions.add_user_dir(parser)
    return parser


def two_values(action):
    if action.choices:
        return list(map(str, action.choices))[:2]
    for values in VALUES:
        try:
            if len({str((action.type or str)(value)) for value in values}) == 2:
                return values
        except (argparse.ArgumentTypeError, ValueError):
            continue
    return None


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_a_second_value_is_refused_unless_the_flag_collects_them(name, capsys):
    for action in parser_of(import_module(f"laddernmt_fairseq.cli.{name}"))._actions:
        takes_one = action.option_strings and action.nargs != 0 and not isinstance(action, argparse._AppendAction)
        if takes_one and (action.dest != "user_dir" or name in cli.extensions.COMMANDS):
            first, second = two_values(action)
            with pytest.raises(SystemExit):
                cli.main([name, action.option_strings[0], first, f"{action.option_strings[-1]}={second}"])
            assert "only once" in capsys.readouterr().err, action.dest


def test_the_same_value_may_come_twice_and_fairseqs_flags_pass_in_their_order():
    args = cli._parse(["train", "data", "-a", "x", "--arch=x", "--out", "o", "--lr=1", "--lr=2"])
    assert (args.arch, args.fairseq_flags) == ("x", ["--lr=1", "--lr=2"])


def test_a_models_flags_overrule_those_of_its_recipe():
    script = """source "$0"; size_flags='' STUDENT_MINUTES=1 TRAIN_FLAGS="--precision=fp32 --seed 1"
    STUDENT_FLAGS="--minutes=2 --precision bf16 --arch b"; with_flags_of STUDENT echo --arch a --out o"""
    settings = ROOT / "examples" / "steps" / "settings.sh"
    words = subprocess.check_output(["bash", "-euc", script, settings], text=True)
    assert words == "--out o --seed 1 --minutes=2 --precision bf16 --arch b\n"
