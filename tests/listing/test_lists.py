import unicodedata

import pytest
from support import jpeg
from support.sources import files_in, labels_in, write_files

import ofpipe

ROWS = [("cat/a 1.jpg", 0, "cat"), ("sea lion/é.JPG", 12, "sea lion"), ("cat/b.jpg", 0, "cat")]
NUMBERS = "path,label\n" + "".join(f"{path},{number}\n" for path, number, _ in ROWS)
NAMES = "".join(f"{path},{name}\n" for path, _, name in ROWS)


@pytest.fixture
def convert(tmp_path):
    write_files(tmp_path, {path: jpeg(16, 16, i) for i, (path, _, _) in enumerate(ROWS)})

    def convert(text, encoding="utf-8", **options):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        ofpipe.convert(tmp_path / "list.csv", tmp_path / "data", overwrite=True, **options)
        return tmp_path / "data"

    return convert


def swapped(text, delimiter):
    return "".join(delimiter.join(line.split(",")[::-1]) + "\n" for line in text.splitlines())


HABITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "padding": lambda text: text.replace(",", " , ").replace("\n", " ,,\n"),
    "title": lambda text: "Photos of the trip,\n\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n,\n"),
    "backslashes": lambda text: text.replace("cat/", ".\\cat\\").replace("/", "\\"),
    "header case": lambda text: text.replace("path,label", "File Name,LABEL"),
    "no header": lambda text: text.removeprefix("path,label\n"),
    "quotes": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "label first": lambda text: swapped(text, ","),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "comments": lambda text: text.replace("\n", "\n# checked, twice, by hand\n", 1),
    "decimals": lambda text: text.replace(",0\n", ",0.0\n").replace(",12\n", ",1.200e+01\n"),
}


@pytest.mark.parametrize("clean", [NUMBERS, NAMES], ids=["numbers", "names"])
def test_each_habit_gives_the_clean_files_dataset(convert, clean):
    expected = files_in(convert(clean))
    for encoding in "utf-8-sig", "utf-16", "utf-16-le":
        assert files_in(convert(clean, encoding)) == expected, encoding
    for name, habit in HABITS.items():
        assert files_in(convert(habit(clean))) == expected, name


def test_numbers_are_kept_and_names_sorted(convert):
    assert labels_in(convert(NUMBERS)) == {path: number for path, number, _ in ROWS}
    data = convert(NAMES)
    assert labels_in(data) == {path: int(name != "cat") for path, _, name in ROWS}
    assert ofpipe.OFRecordDataset(data).classes == ["cat", "sea lion"]


@pytest.mark.parametrize("header", ["path,label,name\n", "image,class_id,class\n", ""])
def test_numbers_with_names(convert, header):
    data = convert(header + "".join(f"{path},{number},{name}\n" for path, number, name in ROWS))
    assert labels_in(data) == {path: number for path, number, _ in ROWS}
    assert ofpipe.OFRecordDataset(data).classes == ["cat", *map(str, range(1, 12)), "sea lion"]


def test_columns_can_be_chosen_or_declared_names(convert):
    text = "path,coarse,fine\ncat/b.jpg,1,7\ncat/a 1.jpg,1,x\n"
    assert set(labels_in(convert(text, label_key="coarse")).values()) == {1}
    data = convert(text.replace("fine", "class_name"))
    assert ofpipe.OFRecordDataset(data).classes == ["7", "x"]


def test_paths_alone_take_their_classes_from_the_folders(convert):
    paths = "".join(f"{path}\n" for path, _, _ in ROWS)
    expected = files_in(convert(NAMES))
    assert files_in(convert(paths)) == expected
    dataset = ofpipe.OFRecordDataset(convert(paths, labels=False))
    assert ["class/label" in record for record in dataset] == [False] * 3


def test_numbers_mean_the_class_folders_of_that_name(convert):
    assert set(labels_in(convert(NUMBERS, classes=["12", "5", "0"])).items()) == {
        (path, 0 if number else 2) for path, number, _ in ROWS
    }
    with pytest.raises(ofpipe.DataError, match="line 3.*label 12 is beyond the 2 classes"):
        convert(NUMBERS, classes=["cat", "dog"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NUMBERS + "cat/b.jpg,\n", "line 5, cat/b.jpg: the label is missing"),
        (NUMBERS + "cat/b.jpg,n/a\n", "line 5: .*mix numbers and names: 'n/a'"),
        (NUMBERS + "cat/b.jpg,1.000\n", "line 5: .*'1.000' is no plain whole number"),
        (NUMBERS + "cat/b.jpg,1.23E+05\n", "line 5: .*no plain whole number"),
        (NUMBERS + "\ncat/gone.jpg,1\n", "line 6, cat/gone.jpg: .*No such file"),
        (NAMES + "cat/b.jpg,cat, tabby\n", "line 4: it has 3 columns where 2"),
        ("cat/b.jgp,rare\n" + NAMES, "line 1, cat/b.jgp: .*No such file"),
        ('cat/b.jpg,"cat\n' + NAMES, "line 1: a quotation mark is not closed"),
        ("path,a,b\ncat/b.jpg,1,2\n", "line 1: it is unclear which column"),
        ("path,label,Label\ncat/b.jpg,1,2\n", "disagree with the column 'Label'"),
        ("path,label\n", "no line names an image"),
    ],
)
def test_what_is_unclear_names_its_line(convert, text, message):
    with pytest.raises(ofpipe.DataError, match=message):
        convert(text)


def test_another_encoding_is_not_guessed(convert):
    with pytest.raises(ofpipe.DataError, match="line 3: .*save the file as UTF-8"):
        convert(NUMBERS, "cp1252")
