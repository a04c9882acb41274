"""The command line's grammar."""

import argparse
import csv
import re
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__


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


def _covariance(text: str) -> str:
    from ..core.model.kinds import KINDS  # here, so that --help does not wait for Numba

    if text not in (names := [kind.name for kind in KINDS]):
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(names)}, not {text!r}")
    return text


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, not {text!r}")
    return int(text)


def _names(text: str) -> list[str]:
    return [
        name.strip()
        for name in next(csv.reader([text.replace("\n", " ") or '""'], skipinitialspace=True))
    ]


def _add_data(parser: argparse.ArgumentParser, may_drop: bool = True) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        help="delimited text (also .gz), .parquet, .npy, a folder of Parquet files, a pattern in "
        "quotes, or - for text on stdin",
    )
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
        help="the decimal mark, . or , (default: as the first rows show)",
    )
    group.add_argument(
        "--skip", type=_count, metavar="N", help="the lines above the table (default: any titles)"
    )
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names"
    )
    if may_drop:
        group.add_argument(
            "--drop-missing", action="store_true", help="leave out rows with missing cells"
        )


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help=".csv, .tsv, .parquet or .npy (default: CSV on stdout)",
    )


def _add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=_count, help="makes the result repeatable")


def _add_library(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="for libfastem.so, fastem.h and fastem.pc")
    parser.add_argument(
        "--cpu",
        metavar="NAME",
        help="a name that the C compiler's -march takes, such as x86-64-v3 (default: this one)",
    )
    parser.add_argument(
        "--covariance",
        type=lambda text: [*map(_covariance, _names(text) or [text])],
        action="extend",
        metavar="TYPE",
        help="build only this covariance type, or these (default: all 14)",
    )
    parser.add_argument(
        "--without",
        choices=("missing", "labelled", "noise"),
        action="append",
        default=[],
        help="leave out the code for this option; may be repeated",
    )


def _check_components(fit: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.components is None and options.labels is None:
        fit.error("give the number of components with -k, or known groups with --labels")
    if isinstance(options.components, range) and options.labels is not None:
        fit.error("with --labels, -k must be one number, not a range")
    if isinstance(options.components, range) and options.method != "auto":
        fit.error(f"with --method {options.method}, -k must be one number, not a range")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="fastem", description="Fit and use Gaussian mixtures.")
    parser.add_argument("--version", action="version", version=f"fastem {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, takes_model: bool = True) -> argparse.ArgumentParser:
        subparser = commands.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
        )
        if takes_model:
            subparser.add_argument("model", metavar="MODEL", help="a .npz file from fastem fit")
        return subparser

    fit = command("fit", "fit a mixture to a table, or choose among several", False)
    _add_data(fit)
    fit.add_argument(
        "-k",
        "--components",
        type=_components,
        metavar="K",
        help="3, or 1-9 to choose; with --labels, the default is one for each label",
    )
    fit.add_argument(
        "--covariance",
        type=_covariance,
        metavar="TYPE",
        help="full, tied, diag, spherical, or a code of mclust's such as VVE "
        "(default: full, or the best if K is a range)",
    )
    fit.add_argument(
        "--criterion", choices=("bic", "aic", "icl"), default="bic", help="what to choose by"
    )
    fit.add_argument("--weights", metavar="COLUMN", help="the column that holds each row's weight")
    fit.add_argument(
        "--labels", metavar="COLUMN", help="the column of known groups; an empty cell is unknown"
    )
    fit.add_argument(
        "--noise", action="store_true", help="add a uniform component, for outliers and clutter"
    )
    fit.add_argument(
        "--prior",
        nargs="?",
        choices=("auto", "none", "conjugate"),
        default="auto",
        const="conjugate",
        help="alone, the conjugate prior with mclust's defaults; none is plain maximum likelihood",
    )
    fit.add_argument(
        "--method",
        choices=("auto", "em", "variational"),
        default="auto",
        help="em is the textbook algorithm; variational Bayes leaves spare components unused",
    )
    fit.add_argument("-o", "--output", metavar="MODEL", help="save the model as .npz")
    _add_seed(fit)

    predict = command("predict", "write each row's likeliest component")
    predict.add_argument(
        "--proba", action="store_true", help="write each component's probability instead"
    )
    for scorer in (predict, command("score", "write each row's log density")):
        _add_data(scorer)
        _add_output(scorer)
        scorer.add_argument(
            "--keep",
            type=_names,
            action="extend",
            metavar="COLUMN",
            help="copy this column of DATA, or these, to the output",
        )

    impute = command("impute", "write the table with its missing cells filled in")
    _add_data(impute, may_drop=False)
    impute.add_argument(
        "--draw", action="store_true", help="fill in random draws, not conditional means"
    )
    impute.set_defaults(drop_missing=False, keep=None)
    _add_output(impute)
    _add_seed(impute)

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
    command("compile", "compile ahead of time, so that no later call has to", False)
    _add_library(command("build-library", "build a C library that needs no Python", False))
    options = parser.parse_args(arguments)
    if options.command == "fit":
        _check_components(fit, options)
    if options.command == "impute" and options.seed is not None and not options.draw:
        impute.error("--seed needs --draw, because conditional means are not random")
    return options
