import argparse
import math
import sys

from spystats.agent.commands._database import add_database_options, add_format_option, target
from spystats.agent.commands._output import print_rows
from spystats.query import Query, QueryError, run_query
from spystats.query.formats import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("key", nargs="+", metavar="KEY", help="a full name, or a glob with * and ?")
    add(
        "--since", metavar="TIME", help="an age such as 7d, today, a date, RFC 3339 or Unix seconds (default: all time)"
    )
    add("--until", metavar="TIME", help="the first time that is left out")
    add("--by", action="append", metavar="NAMES", help="columns, label, key or tags, with commas between")
    add("--every", metavar="PERIOD", help="hour, day, week, month, quarter, year, or a step such as 15m")
    add("--agg", help="sum, avg, min, max, last, last_time, count, p95, distinct or distinct:uuid (default: by kind)")
    add("--where", action="append", metavar="FILTER", help="world=nether, world!=a,b, label=stone* or server=null")
    add("--top", metavar="N", help="only the N largest groups of each period")
    add("--overall", action="store_true", help="choose the top groups over the whole range")
    add("--fill", action="store_true", help="give empty periods a row too")
    add("--distribution", metavar="NAME", help="count a dimension's members by their total, or with 'value' the values")
    add("--bin", metavar="WIDTH", help="round a distribution's totals down to multiples of this")
    add("--tz", metavar="ZONE", help="for periods, and times without an offset (default: UTC)")
    add("--week-start", metavar="DAY", help="default: monday")
    add("--kind", help="only keys of this kind")
    add("--explain", action="store_true", help="print the SQL and the tables that it reads, in place of the answer")
    add_format_option(parser)
    add_database_options(parser)


def run(arguments: argparse.Namespace) -> int:
    parameters = [
        (name, str(value))
        for name, given in vars(arguments).items()
        if given and name in ("key", *Query.__struct_fields__)
        for value in (given if isinstance(given, list) else [given])
    ]
    for name, given in vars(arguments).items():
        # As from a shell variable that is not set. Taken as absent, it would widen the question.
        if given == "" or (isinstance(given, list) and "" in given):
            raise QueryError(f"{'KEY' if name == 'key' else '--' + name.replace('_', '-')} is empty")
    query = Query.from_parameters(parameters)
    source = target(arguments)
    aliases = source.config.dimensions.aliases if source.config else None
    answer = source.run(lambda database: run_query(database, query, aliases=aliases, timeout=math.inf))
    if not query.explain:
        rows = [list(row.values()) for row in answer.rows]
        print_rows(query.columns, rows, arguments.format, chart=bool(query.every or query.distribution))
        if arguments.format == "table" and answer.rows:
            for name in query.by:
                if all(row[name] is None for row in answer.rows):
                    print(f'No row here has "{name}"; `spystats keys --key KEY` shows what a key has.', file=sys.stderr)
    elif arguments.format == "json":
        print(to_json(answer.statements))
    else:
        for statement in answer.statements:
            print(*(f"-- {part}" for part in statement.source.split("; ")), f"{statement.sql};", sep="\n")
        if not answer.statements:
            print("-- nothing is stored in this range, so no statement is needed")
    return 0
