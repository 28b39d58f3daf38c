import gzip
import json

import pytest

from genens.datasets import read
from genens.errors import InputError

RECORDS = [
    {"id": 2**62 + 1, "user": {"age": 31, "home": {"town": "Zürich"}}, "tags": ["a"], "y": "yes"},
    {"id": None, "user": None, "tags": [], "y": None},
    {"y": "no", "id": 2**62 + 2, "user": {"age": 2.5, "home": {"town": "Ulm \ud83d"}}},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
FORMS = {
    "t.jsonl": LINES,
    "t.txt": "\n" + LINES.replace("\n", "\r\n\r\n"),
    "t.ndjson.gz": gzip.compress(LINES.encode("utf-8-sig")),
    "t.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"count": 3, "items": RECORDS}),
}


@pytest.mark.parametrize("name", FORMS)
def test_nested_keys_become_columns(write, name):
    data = read(write(FORMS[name], name), "y")
    assert data.X.astype(object).where(data.X.notna(), None).to_dict("list") == {
        "id": [str(2**62 + 1), None, str(2**62 + 2)],
        "user.age": [31, None, 2.5],
        "user.home.town": ["Zürich", None, "Ulm ?"],
        "tags": [["a"], [], None],
    }
    assert data.y.fillna("").tolist() == ["yes", "", "no"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES[:-9], "line 3: this is not JSON, or is cut off"),
        (LINES + "\n7", "line 5: a table in JSON needs an object for each row"),
        ('{"x": {"0": 1, "1": 2}}', 'orient="records"'),
        ("[]", "is empty"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(5),
)
def test_other_json_is_explained(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content, "t.json"))
