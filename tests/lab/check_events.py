"""check_events.py SCHEMA: fails unless each line of standard input is an event that fits it."""

import json
import sys
from typing import Any

import fastjsonschema  # type: ignore


def close(schema: dict[str, Any]) -> None:
    """Consumers must accept new fields, but the daemon may write none that the schema lacks."""
    if "properties" in schema:
        schema["additionalProperties"] = False
        for member in schema["properties"].values():
            close(member)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise ValueError("a field is repeated")
    return members


def main() -> None:
    with open(sys.argv[1], encoding="ascii") as file:
        schema = json.load(file)
    close(schema)
    validate = fastjsonschema.compile(schema)
    for line in sys.stdin.buffer:
        try:
            validate(json.loads(line.decode("ascii"), object_pairs_hook=without_repeats))
        except ValueError as error:
            sys.exit(f"an event does not fit {sys.argv[1]}: {error}\n{line!r}")


if __name__ == "__main__":
    main()
