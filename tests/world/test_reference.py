"""The manual's table of keys follows the schema. To rewrite it: python tests/world/test_reference.py"""

import json
import re
from pathlib import Path

from first72.scenarios import inputs
from first72.scenarios.keys import get_default_source, iter_keys
from first72.scenarios.schema import Settings

PAGE = Path(__file__).parents[2] / "docs/reference/scenarios.md"
TABLE = re.compile(r"(?<=<!-- keys -->\n).*(?=<!-- end of keys -->)", re.DOTALL)


def format_key_reference():
    tables = {}
    for key, field in iter_keys(Settings):
        section, _, name = key.rpartition(".")
        default = "required" if field.is_required() else "unset"
        if not field.is_required() and field.default not in (None, ()):
            basis = f"measured: {get_default_source(field)}" if get_default_source(field) else "assumed"
            default = f"`{json.dumps(field.default).removesuffix('.0')}` ({basis})"
        tables.setdefault(section, []).append(f"| `{name}` | {default} | {field.description} |\n")
    head = "| key | default | meaning |\n|---|---|---|\n"
    titles = {section: f"`[{section}]`" if section else "Top level" for section in tables}
    return "".join(f"\n### {titles[section]}\n\n{head}{''.join(rows)}" for section, rows in tables.items()) + "\n"


def test_the_manual_lists_every_key_with_its_default():
    assert TABLE.search(PAGE.read_text(encoding="utf-8"))[0] == format_key_reference()


def test_the_manual_lists_every_column():
    text = PAGE.read_text(encoding="utf-8")
    columns = (*inputs.PHOTO_COLUMNS, *inputs.VOLUNTEER_COLUMNS, *inputs.SHIFT_COLUMNS, *inputs.TOWN_COLUMNS)
    assert [column.name for column in columns if f"`{column.name}`" not in text] == []


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(lambda _: format_key_reference(), PAGE.read_text(encoding="utf-8")), encoding="utf-8")
