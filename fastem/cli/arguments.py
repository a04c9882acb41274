"""The command line's grammar."""

import argparse
import csv
import re
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__

_KINDS = ("full", "tied", "diag", "spherical")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastem: error: {message} (see {self.prog} --help)\n")


def _components(text: str) -> int | range:
    if match := re.fullmatch(r"([1-9]\d*)(?:-([1-9]\d*))?", text):
        if match[2] is None:
            return int(match[1])
        if int(match[1]) <= int(match[2]):
            return range(int(match[1]), int(match[2]) + 1)
    raise argparse.ArgumentTypeError(
        f"expected a number such as 3 or a range such as 1-9, not {text!r}"
    )


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, not {text!r}")
    return int(text)


def _names(text: str) -> list[str]:
    return [
        name.strip()
        for name in next(csv.reader([text.replace("\n", " ") or '""'], skipinitialspace=True))
    ]


def _add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=".npy, .parquet, or delimited text (also .gz)")
    group = parser.add_argument_group("reading DATA")
    group.add_argument(
        "--columns",
        type=_names,
        metavar="A,B",
        help="the columns to use, by name or position from 0",
    )
    group.add_argument(
        "--decimal",
        choices=(".", ","),
        metavar="MARK",
        help="the decimal mark, . (the default) or ,",
    )
    group.add_argument(
        "--skip", type=_count, default=0, metavar="N", help="lines to skip above the table"
    )
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names"
    )
    group.add_argument(
        "--drop-missing", action="store_true", help="leave out rows with missing cells"
    )


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help=".csv, .tsv or .npy (default: CSV on stdout)"
    )


def _add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=_count, help="makes the result repeatable")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="fastem", description="Fit and use Gaussian mixtures.")
    parser.add_argument("--version", action="version", version=f"fastem {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, takes_model: bool = True) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".")
        if takes_model:
            subparser.add_argument("model", metavar="MODEL", help="a .npz file from fastem fit")
        return subparser

    fit = command("fit", "fit a mixture to a table, or choose among several", False)
    _add_data(fit)
    fit.add_argument(
        "-k",
        "--components",
        type=_components,
        required=True,
        metavar="K",
        help="3, or 1-9 to choose",
    )
    fit.add_argument(
        "--covariance", choices=_KINDS, help="default: full, or the best of all if K is a range"
    )
    fit.add_argument(
        "--criterion", choices=("bic", "aic", "icl"), default="bic", help="what to choose by"
    )
    fit.add_argument("--weights", metavar="COLUMN", help="the column that holds each row's weight")
    fit.add_argument("-o", "--output", metavar="MODEL", help="save the model as .npz")
    _add_seed(fit)

    predict = command("predict", "write each row's likeliest component")
    predict.add_argument(
        "--proba", action="store_true", help="write each component's probability instead"
    )
    for scorer in (predict, command("score", "write each row's log density")):
        _add_data(scorer)
        _add_output(scorer)

    sample = command("sample", "draw random rows from a model")
    sample.add_argument(
        "-n", "--rows", type=_count, default=10, metavar="N", help="how many (default: 10)"
    )
    sample.add_argument(
        "--labels", action="store_true", help="add the component that each came from"
    )
    _add_output(sample)
    _add_seed(sample)

    show = command("show", "describe a model")
    demo = command("demo", "watch a small fit converge", False)
    for reporter in (fit, show):
        reporter.add_argument("--json", action="store_true", help="print JSON for scripts")
    for drawer in (fit, show, demo):
        drawer.add_argument("--plot", metavar="FILE", help="save a picture, such as fit.png")
    problems = demo.add_mutually_exclusive_group()
    for name, purpose in {
        "univariate": "three clusters on a line (the default)",
        "bivariate": "three clusters in a plane",
        "density": "no fit: a mixture's components and responsibilities",
    }.items():
        problems.add_argument(
            f"--{name}", dest="problem", action="store_const", const=name, help=purpose
        )
    _add_seed(demo)
    return parser.parse_args(arguments)
