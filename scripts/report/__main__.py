"""`python -m scripts.report`, which takes the arguments of `quarto render`."""

import argparse
import re
import sys
from pathlib import Path

from scripts.report import options
from scripts.report.folder import OUTPUT, make
from scripts.report.messages import EXPECTED, explain


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.report", allow_abbrev=False)
    parser.add_argument("-P", "--execute-param", action="append", default=[], metavar="NAME:VALUE")
    parser.add_argument("--execute-params", type=Path, metavar="YAML_FILE")
    parser.add_argument("-o", "--output", default=OUTPUT, metavar="NAME.html")
    parser.add_argument("-t", "--to", choices=["html"])
    parser.add_argument("--output-dir", help=argparse.SUPPRESS)
    given, for_quarto = parser.parse_known_args(arguments)
    page = next((word for word in for_quarto if word.endswith(".qmd")), None)
    if page is None:
        parser.error("name a page, such as docs/own-durations.qmd")
    if given.output_dir:
        parser.error("a report has its own folder under reports/. Copy that when it is made")
    for_quarto.remove(page)
    try:
        known, file = options.defaults(Path(page)), given.execute_params
        parameters = options.from_yaml(file.read_text(), known) if file else {}
        for pair in given.execute_param:
            if not (match := re.fullmatch(r"(\w+)[:=](.*)", pair, re.DOTALL)):
                parser.error(f"write -P NAME:VALUE, not -P {pair}")
            name, value = match.groups()
            earlier, parameters[name] = (
                parameters.get(name),
                options.from_text(value, known.get(name)),
            )
            if (
                name == "labels"
                and isinstance(earlier, dict)
                and isinstance(parameters[name], dict)
            ):
                parameters[name] = (
                    earlier | parameters[name]
                )  # a message may suggest a further column
        print(f"The report is {make(Path(page), parameters, given.output, for_quarto)}")
    except EXPECTED as error:
        sys.exit(explain(error))


if __name__ == "__main__":
    main(sys.argv[1:])
