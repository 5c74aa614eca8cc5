"""Files as people save them give the clean file's rows, or a message that names the cause."""

import csv
import gzip
import io
import json
from collections import Counter

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.config import DataConfig
from harness.data.source import read_rows
from harness.errors import UserError

HEADER = ["name", "stars", "text"]
ROWS = [
    ["null", "5", 'Good, "very"; good.'],
    ["NA", "1", "Line one\nline two\u2028three <END>"],
    ["None", "3", "寿司 🍣"],
    ["007", None, "No stars\tgiven"],
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def read(path, counts=None, **options):
    config = DataConfig(**{"conditions": {"name": "text", "stars": "category"}} | options)
    rows = read_rows(str(path), config, Counter() if counts is None else counts)
    return [[*row.conditions.values(), row.text] for row in rows]


def separated(rows, **options):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | options).writerows(rows)
    return file.getvalue().encode()


def workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def parquet():
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(OBJECTS), file)
    return file.getvalue()


CLEAN = [HEADER, *ROWS]
UNTIDY = [["My reviews"], [], [" Name", "STARS ", "Text"], *ROWS[:2], [None] * 3, *ROWS[2:], []]
JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS).encode()
FORMS = {
    "clean.csv": separated(CLEAN),
    "semicolons.csv": separated(CLEAN, delimiter=";"),
    "windows.CSV": b"\xef\xbb\xbf" + separated(CLEAN).replace(b"\n", b"\r\n"),
    "excel-hint.csv": b"sep=;\n" + separated(CLEAN, delimiter=";"),
    "untidy.csv": separated(UNTIDY, quoting=csv.QUOTE_ALL),
    "floats.csv": separated(CLEAN).replace(b",5,", b",5.0,").replace(b",1,", b", 1,"),
    "a [1].csv.gz": gzip.compress(separated(CLEAN)),
    "untidy.tsv": separated(UNTIDY, delimiter="\t"),
    "lines.jsonl": JSON_LINES,
    "windows.jsonl": b"\xef\xbb\xbf" + JSON_LINES.replace(b"\n", b"\r\n\r\n"),
    "array.json": json.dumps(OBJECTS, indent=1).encode(),
    "table.parquet": parquet(),
    "untidy.xlsx": workbook(UNTIDY),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert read(tmp_path / name) == ROWS


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), min_size=1).filter(
            str.strip
        ),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
)
def test_any_text_comes_back_unchanged(tmp_path_factory, texts, separator):
    path, rows = tmp_path_factory.mktemp("any") / "t.csv", [["a", "5", text] for text in texts]
    path.write_bytes(separated([HEADER, *rows], delimiter=separator))
    assert read(path) == rows


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"name,stars,text\na,1,ok\nb,2,caf\xe9\n", r"line 3, .* data\.encoding"),
        ("t.csv", b"name,stars,txt\na,1,ok\n", r"data\.text .* Did you mean 'txt'"),
        ("t.csv", b"name,stars,text\na,1,one, two\n", "row 2, has 4 cells"),
        ("t.csv", b'name,stars,text\na,1,"open\nb,2,ok\n', "row 2"),
        ("t.csv", b"name,stars,text,text\na,1,x,y\n", "2 columns named 'text'"),
        ("t.csv", b"name,stars,text\na,1," + b"x" * 2_000_001, "2,000,000"),
        ("t.csv.gz", gzip.compress(separated(CLEAN))[:-9], "Cannot read"),
        ("t.jsonl", JSON_LINES + b"{oops}\n", "row 5, is not valid JSON"),
        ("t.xlsx", b"not a workbook", "Cannot read"),
        ("t.doc", b"", "Rename it"),
    ],
    ids=range(10),
)
def test_a_bad_file_names_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read(tmp_path / name)


def test_another_encoding_can_be_named(tmp_path):
    (tmp_path / "t.csv").write_bytes(separated(CLEAN).decode().encode("utf-16"))
    assert read(tmp_path / "t.csv", encoding="utf-16") == ROWS


def test_dropped_rows_are_counted(tmp_path):
    (tmp_path / "t.csv").write_bytes(separated([*UNTIDY, ["a", "1", " "]]))
    read(tmp_path / "t.csv", counts := Counter())
    assert +counts == {"above the header": 1, "blank": 2, "no text": 1}


@pytest.mark.parametrize("pattern", ["", "*.txt"])
def test_a_files_name_can_be_a_category(tmp_path, pattern):
    for tone in ("calm", "urgent"):
        (tmp_path / f"{tone}.txt").write_text(f"So {tone}\n")
    rows = read(tmp_path / pattern, conditions={}, file_column="tone")
    assert rows == [["calm", "So calm"], ["urgent", "So urgent"]]


def test_a_hugging_face_data_set(tmp_path):
    (tmp_path / "test.jsonl").write_bytes(JSON_LINES)
    assert read(f"datasets:{tmp_path}@test") == ROWS


def test_a_table_on_s3(s3):
    from harness import storage

    storage.write_bytes(f"{s3}/tables/a.xlsx", FORMS["untidy.xlsx"])
    storage.write_bytes(f"{s3}/tables/b.csv.gz", FORMS["a [1].csv.gz"])
    assert read(f"{s3}/tables") == ROWS + ROWS


def test_a_space_after_each_separator_is_layout_only_if_the_header_has_it_too(tmp_path):
    rows = "A, 5, Fine\nB, 1, Cold soup\n"
    (tmp_path / "spaced.csv").write_text("name, stars, text\n" + rows)
    (tmp_path / "plain.csv").write_text("name,stars,text\n" + rows)
    assert read(tmp_path / "spaced.csv") == [["A", "5", "Fine"], ["B", "1", "Cold soup"]]
    assert read(tmp_path / "plain.csv")[0] == ["A", "5", " Fine"]


@pytest.mark.parametrize("five", ["5", "5.0", " 5", "5.00E+00", "５"])
def test_spellings_of_a_number_are_one_category(tmp_path, five):
    (tmp_path / "t.csv").write_bytes(separated([HEADER, ["A", five, "Fine"]]))
    assert read(tmp_path / "t.csv") == [["A", "5", "Fine"]]
