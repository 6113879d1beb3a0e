"""Sources that are in doubt, with the labels that each remedy gives."""

import json
from typing import NamedTuple

from support.sources import lines, photos_named, small, tar_of

NONE = "labels=False"
SORTED = "classes='sorted'"


class Doubt(NamedTuple):
    files: dict
    source: str
    message: str
    remedies: dict  # the labels that each gives, in the order of the photos; None for no labels
    options: dict | None = None


def folders(*paths):
    return photos_named(f"p/{path}/{i}.jpg" for i, path in enumerate(paths))


def listing(*rows, name="l.csv"):
    return photos_named(f"{i}.jpg" for i in range(len(rows))) | {name: lines(*rows)}


def cells(*labels):
    return listing("path,label", *(f"{i}.jpg,{label}" for i, label in enumerate(labels)))


def with_json(name, number, label):
    return {f"{name}.jpg": small(number), f"{name}.json": json.dumps({"label": label}).encode()}


def shard(*labels):
    images = photos_named(f"{i}.jpg" for i in range(len(labels)))
    return tar_of(images | {f"{i}.cls": label.encode() for i, label in enumerate(labels)})


def coco(names, categories):
    content = {
        "images": [{"id": i, "file_name": f"{i}.jpg"} for i in range(len(categories))],
        "categories": [{"id": i, "name": name} for i, name in enumerate(names, 1)],
        "annotations": [{"image_id": i, "category_id": c} for i, c in enumerate(categories) if c],
    }
    return json.dumps(content).encode()


TRAINING = {f"set/train/{name}/t.jpg": small(9) for name in ("ant", "bee", "cow")}
VALIDATION = {"set/val/ant/0.jpg": small(0), "set/val/cow/1.jpg": small(1)}
IN_FOLDERS = photos_named(["cat/0.jpg", "cat/1.jpg", "dog/2.jpg"])


def lacking_bee(training, validation):
    files = {name.replace("set/train", training): data for name, data in TRAINING.items()}
    files |= {name.replace("set/val", validation): data for name, data in VALIDATION.items()}
    return Doubt(
        files, validation, "lacks 'bee'", {f"classes={training!r}": [0, 2], SORTED: [0, 1]}
    )


DOUBTS = {
    "splits": Doubt(folders("train/cat", "val/cat"), "p", "splits: .* p/train", {SORTED: [0, 1]}),
    "splits with long names": Doubt(
        folders("DIV2K_train_HR", "DIV2K_valid_HR"), "p", "splits", {SORTED: [0, 1]}
    ),
    "splits in an archive": Doubt(
        {"a.tar": tar_of(folders("train/cat", "train/dog", "dev/cat"))},
        "a.tar",
        "splits",
        {"root='train'": [0, 1], SORTED: [1, 1, 0]},
    ),
    "splits in a column": Doubt(
        cells("train", "test"), "l.csv", "splits", {NONE: None, SORTED: [1, 0]}
    ),
    "classes further down": Doubt(
        folders("north/cat", "north/dog", "south/cat", "south/dog"),
        "p",
        "may lie below, as north/cat",
        {
            "label_key='folder'": [0, 1, 2, 3],
            "classes=['cat', 'dog']": [0, 1, 0, 1],
            SORTED: [0, 0, 1, 1],
            NONE: None,
        },
    ),
    "initials": Doubt(
        folders("a/abbey", "a/arena/hockey", "b/barn"),
        "p",
        "may lie below",
        {"label_key='folder'": [0, 1, 2], SORTED: [0, 0, 1], NONE: None},
    ),
    "storage": Doubt(
        folders("part_1", "part_2"), "p", "how images are stored", {SORTED: [0, 1], NONE: None}
    ),
    "dates": Doubt(
        folders("2021-05-01", "2021-06-12"), "p", "are stored", {SORTED: [0, 1], NONE: None}
    ),
    "one folder of images": Doubt(folders("images"), "p", "stored", {SORTED: [0], NONE: None}),
    "an image in no class": Doubt(
        folders("cat", "dog") | {"p/cover.jpg": small(2)},
        "p",
        "cover.jpg lies in none",
        {SORTED: [0, 1], NONE: None},
    ),
    "a class without images": Doubt(
        folders("cat", "fox") | {"p/docs/notes.md": b"text"},
        "p",
        "'docs' holds no image",
        {"classes=['cat', 'fox']": [0, 1], SORTED: [0, 2], NONE: None},
    ),
    "numbers": Doubt(
        folders("1", "2", "10"),
        "p",
        "sort otherwise as text",
        {"classes='numbers'": [1, 2, 10], SORTED: [0, 2, 1]},
    ),
    "case": Doubt(folders("Cat", "cat"), "p", "'Cat' and 'cat'", {SORTED: [0, 1], NONE: None}),
    "a full stop": Doubt(cells("cat", "cat."), "l.csv", "spelling", {SORTED: [0, 1], NONE: None}),
    "a spreadsheet's error": Doubt(
        cells("cat", "#N/A"), "l.csv", "slip", {SORTED: [1, 0], NONE: None}
    ),
    "two classes in a cell": Doubt(
        cells("cat", "dog", "cat dog"), "l.csv", "several", {SORTED: [0, 2, 1], NONE: None}
    ),
    "a missing value": Doubt(cells("cat", "nan"), "l.csv", "slip", {SORTED: [0, 1], NONE: None}),
    "names among numbers": Doubt(cells(3, 4, "x"), "l.csv", "line 4.*mix", {SORTED: [0, 1, 2]}),
    "fractions": Doubt(cells(0.5, 1), "l.csv", "no plain whole number", {NONE: None}),
    "a blank": Doubt(cells(1, "", 2), "l.csv", "line 3.*missing", {NONE: None}),
    "two other columns": Doubt(
        listing("path,age,sex", "0.jpg,30,f", "1.jpg,40,m"),
        "l.csv",
        "unclear which column",
        {"label_key='sex'": [0, 1], "label_key='2'": [30, 40], NONE: None},
    ),
    "a column of folds": Doubt(
        listing("path,fold", "0.jpg,1", "1.jpg,0"),
        "l.csv",
        "may hold other things",
        {"label_key='fold'": [1, 0], NONE: None},
    ),
    "a column against the folders": Doubt(
        IN_FOLDERS | {"l.csv": lines("path,camera", "cat/0.jpg,4", "cat/1.jpg,5", "dog/2.jpg,4")},
        "l.csv",
        "may hold other things",
        {"label_key='camera'": [4, 5, 4], "label_key='folder'": [0, 0, 1], NONE: None},
    ),
    "ids without a header": Doubt(
        photos_named(f"{'ab'[i // 3]}/{i}.jpg" for i in range(6))
        | {"l.txt": lines(*(f"{i * i} {'ab'[i // 3]}/{i}.jpg" for i in range(6)))},
        "l.txt",
        "may hold other things",
        {
            "label_key='column_1'": [0, 1, 4, 9, 16, 25],
            "label_key='folder'": [0, 0, 0, 1, 1, 1],
            NONE: None,
        },
    ),
    "two columns of labels": Doubt(
        listing("path,label,target", "0.jpg,0,1", "1.jpg,1,0"),
        "l.csv",
        "disagree with the column 'target'",
        {"label_key='label'": [0, 1], "label_key='target'": [1, 0]},
    ),
    "folders against side files": Doubt(
        with_json("p/cat/a", 0, 5) | with_json("p/cat/b", 1, 3) | with_json("p/dog/c", 2, 3),
        "p",
        "disagree with the JSON field 'label'",
        {"label_key='label'": [5, 3, 3], "label_key='folder'": [0, 0, 1]},
    ),
    "a list among the images": Doubt(
        folders("left", "left", "right")
        | {"p/labels.csv": lines("path,label", "left/0.jpg,7", "left/1.jpg,8", "right/2.jpg,7")},
        "p",
        "labels.csv may give others",
        {"labels='p/labels.csv'": [7, 8, 7], SORTED: [0, 0, 1]},
    ),
    "an image with two labels": Doubt(
        listing("0.jpg,cat", "1.jpg,cat", "0.jpg,dog"),
        "l.csv",
        "line 3, 0.jpg: it has another label in l.csv, line 1",
        {NONE: None},
    ),
    "the order of one label a line": Doubt(
        photos_named(["p/1.jpg", "p/2.jpg", "p/10.jpg"]) | {"l.txt": lines(5, 6, 7)},
        "p",
        "order of its lines",
        {"label_key='sorted'": [5, 7, 6], "label_key='numbers'": [5, 6, 7]},
        {"labels": "l.txt"},
    ),
    "a validation set": lacking_bee("set/train", "set/val"),
    "a validation list": Doubt(
        TRAINING
        | VALIDATION
        | {"train.csv": lines(*(f"{path},{path.split('/')[2]}" for path in TRAINING))}
        | {"val.csv": lines(*(f"{path},{path.split('/')[2]}" for path in VALIDATION))},
        "val.csv",
        "lacks 'bee'",
        {"classes='train.csv'": [0, 2], SORTED: [0, 1]},
    ),
    "a validation set of another name": lacking_bee("set/train", "set/holdout"),
    "a validation set that was unzipped into its own name": lacking_bee(
        "set/s_train/s_train", "set/s_test/s_test"
    ),
    "a test set in a folder named test": lacking_bee("test/train", "test/test"),
    "splits as one word": Doubt(folders("trainset", "testset"), "p", "splits", {SORTED: [1, 0]}),
    "a number sign as a label": Doubt(
        listing("label,file", "@,0.jpg", "#,1.jpg"), "l.csv", "slip", {SORTED: [1, 0], NONE: None}
    ),
    "another machine's training images": Doubt(
        photos_named(["val/0.jpg"]) | {"l.csv": lines("/home/me/train/0.jpg,4")},
        "l.csv",
        "only val has images",
        {"root='val'": [4]},
    ),
    "another machine's class": Doubt(
        photos_named(["dog/0.jpg"]) | {"l.csv": lines("/home/me/cat/0.jpg,cat")},
        "l.csv",
        "only dog has images",
        {"root='dog'": [0]},
    ),
    "a validation set by a pattern": Doubt(
        TRAINING | VALIDATION,
        "set/val/*/*.jpg",
        "lacks 'bee'",
        {"classes='set/train'": [0, 2], SORTED: [0, 1]},
    ),
    "a validation set with a class more": Doubt(
        VALIDATION | {"set/train/cow/t.jpg": small(9)},
        "set/val",
        "numbers its classes otherwise",
        {"classes=['cow', 'ant']": [1, 0], SORTED: [0, 1]},
    ),
    "a validation list with arguments": Doubt(
        photos_named(["x/y/z/0.jpg", "x/y/z/1.jpg"])
        | {"train.csv": lines("path,a,b", "7.jpg,ant,1", "8.jpg,bee,1", "9.jpg,cow,2")}
        | {"val.csv": lines("path,a,b", "0.jpg,ant,1", "1.jpg,cow,2")},
        "val.csv",
        "lacks 'bee'",
        {"classes='train.csv'": [0, 2], SORTED: [0, 1]},
        {"root": "x/y/z", "label_key": "a"},
    ),
    "validation shards": Doubt(
        {"train-00.tar": shard("ant", "cow"), "train-01.tar": shard("bee")}
        | {"val-00.tar": shard("ant", "cow")},
        "val-00.tar",
        "lacks 'bee'",
        {"classes='train-*.tar'": [0, 2], SORTED: [0, 1]},
    ),
    "a tar for each class": Doubt(
        {f"train/{name}.tar": tar_of({"t.jpg": small(9)}) for name in ("ant", "bee", "cow")}
        | {"val/ant.tar": tar_of({"0.jpg": small(0)}), "val/cow.tar": tar_of({"1.jpg": small(1)})},
        "val",
        "lacks 'bee'",
        {"classes='train/*.tar'": [0, 2], SORTED: [0, 1]},
    ),
    "a validation set with a name a line": Doubt(
        photos_named(["p/0.jpg", "p/1.jpg"])
        | {"train.txt": lines("cow", "ant", "bee", "ant"), "val.txt": lines("ant", "cow")},
        "p",
        "lacks 'bee'",
        {"classes=['ant', 'bee', 'cow']": [0, 2], SORTED: [0, 1]},
        {"labels": "val.txt"},
    ),
    "other ids in COCO's validation set": Doubt(
        listing("") | {"train.json": coco(["ant", "cow"], [1]), "val.json": coco(["cow"], [1])},
        "val.json",
        "numbers its classes otherwise",
        {"classes='train.json'": [2], "classes='numbers'": [1]},
    ),
    "an image without a category": Doubt(
        listing("", "") | {"i.json": coco(["ant"], [1, None])},
        "i.json",
        "1.jpg: it has 0 categories",
        {NONE: None},
    ),
    "a validation set in an archive": Doubt(
        {"a.tar": tar_of(TRAINING | VALIDATION)},
        "a.tar",
        "lacks 'bee'",
        {"classes=['ant', 'bee', 'cow']": [0, 2], SORTED: [0, 1]},
        {"root": "val"},
    ),
    "masks with other names": Doubt(
        folders("images", "masks"), "p", "masks/1.jpg seem to be masks", {SORTED: [0, 1]}
    ),
    "photos in folders that are named like masks": Doubt(
        photos_named(["p/face_images/1.jpg", "p/face_mask/1.jpg"]),
        "p",
        "face_mask/1.jpg seem to be masks",
        {SORTED: [0, 1]},
    ),
    "the test images of a training list": Doubt(
        photos_named(["test/0.jpg", "test/1.jpg"]) | {"train.csv": lines("id,label", "0,4", "1,3")},
        "train.csv",
        "only test has images",
        {"root='test'": [4, 3]},
    ),
    "two folders with a list's images": Doubt(
        photos_named(["a/0.jpg", "b/0.jpg"]) | {"l.csv": lines("0.jpg,4")},
        "l.csv",
        "several folders, 'a', 'b'",
        {"root='a'": [4]},
    ),
    "two columns of ids": Doubt(
        listing("id,photo_id,label", "0,1,4", "1,0,3"),
        "l.csv",
        "both name images",
        {"image_key='id'": [4, 3], "image_key='photo_id'": [3, 4]},
    ),
    "a part of the folder in its metadata": Doubt(
        folders("cat", "dog") | {"p/metadata.csv": lines("file_name,label", "cat/0.jpg,4")},
        "p",
        "names 1 of the 2 images",
        {},
    ),
}
