"""Runs each row of docs/datasets.md on a miniature of that dataset's layout."""

import gzip
import json
import re
import shlex
from pathlib import Path

import pytest
from support import ROOT
from support.conversions import write_parquet
from support.sources import lines, photos_named, put, small, tar_of, values_by_photo, voc, zip_of

import ofpipe

PAGE = (ROOT / "docs/datasets.md").read_text()
COMMANDS = dict(re.findall(r"^\| (.+?) \| `ofpipe (.+?)` \|", PAGE, re.MULTILINE))
SIX = range(6)
LABELS = [2, 0, 1, 1, 0, 2]
CAPTIONS = [[b"A dog, and %d cats" % i] for i in SIX]


def each(pattern, kinds=("n0144", "n0153", "n0999")):
    return [
        pattern.format(i=i, n=n, kind=kinds[n], text=CAPTIONS[i][0].decode())
        for i, n in enumerate(LABELS)
    ]


def photos(pattern, *kinds):
    return photos_named(each(pattern, *kinds))


def rows(pattern, *kinds, header=()):
    return lines(*header, *each(pattern, *kinds))


def class_tars(folder):
    members = photos("{kind}_{i}.JPEG")
    kinds = set(each("{kind}"))
    inside = {kind: {n: data for n, data in members.items() if kind in n} for kind in kinds}
    return tar_of({f"{folder}{kind}.tar": tar_of(files) for kind, files in inside.items()})


def with_side_files(stem, **contents):
    files = {}
    for i, name in enumerate(each(stem)):
        files[f"{name}.jpg"] = small(i)
        files |= {f"{name}.{end}": each(text)[i].encode() for end, text in contents.items()}
    return files


def in_two(files):
    pairs = list(files.items())
    return tar_of(pairs[: len(pairs) // 2]), tar_of(pairs[len(pairs) // 2 :])


def parquet():
    columns = {"image": [{"bytes": small(i), "path": None} for i in SIX], "label": LABELS}
    return write_parquet(Path("made.parquet"), columns, label=[*"abc"]).read_bytes()


def masks(pattern):
    return {name: small(10 + i) for i, name in enumerate(each(pattern))}


def coco():
    images = [{"id": i, "file_name": f"{i:012}.jpg"} for i in SIX]
    notes = [{"image_id": i, "category_id": LABELS[i], "bbox": [i, 1, 2, 3]} for i in SIX]
    return json.dumps({"images": images, "annotations": notes[::-1]}).encode()


TINY = photos("tiny-imagenet-200/val/images/val_{i}.JPEG")
PLACES = ("a/abbey", "a/arena/hockey", "b/barn")
KAGGLE_TEST = {"test/000e0.jpg": small(9)}
KAGGLE_LIST = {"labels.csv": rows("00{i}e0,{kind}", header=["id,breed"])}
DOWNLOAD = {"txt": "{text}", "json": '{{"status": "success"}}'}
TABLES = {f"output/0000{i}.parquet": b"PAR1" for i in range(3)} | {"output/00000_stats.json": b"{}"}

MINIATURES = {
    "ILSVRC 2012, training": lambda: {"ILSVRC2012_img_train.tar": class_tars("")},
    "ILSVRC 2012, validation": lambda: {
        "ILSVRC2012_img_val.tar": tar_of(reversed(photos("ILSVRC2012_val_{i:08}.JPEG").items())),
        "imagenet_2012_validation_synset_labels.txt": rows("{kind}"),
    },
    "ImageNet-21k": lambda: {"winter21_whole.tar.gz": gzip.compress(class_tars("winter21_whole/"))},
    "ImageNetV2": lambda: {
        "imagenetv2-matched-frequency.tar.gz": tar_of(photos("v2/{kind}/{i}.jpeg", (2, 10, 999))),
        "numbers.txt": lines(*range(1000)),
    },
    "Imagenette": lambda: {
        "imagenette2.tgz": gzip.compress(
            tar_of(
                photos("imagenette2/train/{kind}/{i}.JPEG") | photos("imagenette2/val/x/{i}.JPEG")
            )
        )
    },
    "Tiny ImageNet, training": lambda: {
        "tiny-imagenet-200.zip": zip_of(
            photos("tiny-imagenet-200/train/{kind}/images/{kind}_{i}.JPEG")
            | dict.fromkeys(each("tiny-imagenet-200/train/{kind}/{kind}_boxes.txt"), b"0 0 9 9")
            | TINY
        )
    },
    "Tiny ImageNet, validation": lambda: (
        TINY
        | {"tiny-imagenet-200/val/val_annotations.txt": rows("val_{i}.JPEG\t{kind}\t{i}\t0\t9\t9")}
    ),
    "Places365, training": lambda: (
        photos("data_256/{kind}/{i:08}.jpg", PLACES)
        | {"places365_train_standard.txt": rows("/{kind}/{i:08}.jpg {n}", PLACES)}
    ),
    "Places365, validation": lambda: {
        "val_256.tar": tar_of(photos("val_256/Places365_val_{i:08}.jpg")),
        "places365_val.txt": rows("Places365_val_{i:08}.jpg {n}"),
    },
    "SUN397": lambda: {
        "SUN397.tar.gz": gzip.compress(tar_of(photos("SUN397/{kind}/{i}.jpg", PLACES)))
    },
    "Food-101": lambda: (
        photos("food-101/images/{kind}/{i}.jpg")
        | {"food-101/images/n0144/99.jpg": small(9), "food-101/meta/train.txt": rows("{kind}/{i}")}
    ),
    "CUB-200-2011": lambda: (
        photos("CUB_200_2011/images/00{n}.Bird/b_{i}.jpg")
        | {"CUB_200_2011/images.txt": rows("1{i} 00{n}.Bird/b_{i}.jpg")}
    ),
    "Describable Textures": lambda: (
        photos("dtd/images/{kind}/{kind}_{i}.jpg")
        | {"dtd/labels/train1.txt": rows("{kind}/{kind}_{i}.jpg")}
    ),
    "FGVC-Aircraft": lambda: (
        photos("fgvc-aircraft-2013b/data/images/00{i}9.jpg")
        | {
            "fgvc-aircraft-2013b/data/images_variant_train.txt": rows(
                "00{i}9 {kind}", ("707-320", "A300B4", "Cessna 172")
            )
        }
    ),
    "Oxford-IIIT Pet": lambda: (
        photos("images/pug_{i}.jpg")
        | dict.fromkeys(each("annotations/trimaps/pug_{i}.png"), small(9))
        | {"annotations/trainval.txt": rows("pug_{i} {n} 2 1", header=["#ID: 1:37 Class ids"])}
    ),
    "CelebA": lambda: (
        photos("img_align_celeba/{i}.jpg")
        | {"list_attr_celeba.txt": rows("{i}.jpg -1  {n}  1", header=["5", "Bald Male Young "])}
    ),
    "GTSRB, test": lambda: (
        photos("GTSRB/Final_Test/Images/{i:05}.ppm")
        | {
            "GT-final_test.csv": rows(
                "{i:05}.ppm;24;6;{n}", header=["Filename;Width;Roi.X1;ClassId"]
            )
        }
    ),
    "Kaggle, with ids in a list": lambda: photos("train/00{i}e0.jpg") | KAGGLE_TEST | KAGGLE_LIST,
    "Kaggle, still in its zip": lambda: (
        KAGGLE_LIST
        | {"competition.zip": zip_of(photos("train/00{i}e0.jpg") | KAGGLE_TEST | KAGGLE_LIST)}
    ),
    "Flickr8k, as on Kaggle": lambda: (
        photos("Images/{i}_a.jpg")
        | {"captions.txt": rows('{i}_a.jpg,"{text}"', header=["image,caption"])}
    ),
    "COCO": lambda: (
        photos("train2017/{i:012}.jpg") | {"annotations/instances_train2017.json": coco()}
    ),
    "Pascal VOC, segmentation": lambda: (
        photos("VOC2012/JPEGImages/2007_{i:06}.jpg")
        | masks("VOC2012/SegmentationClass/2007_{i:06}.png")
        | {"VOC2012/ImageSets/Segmentation/train.txt": rows("2007_{i:06}")}
    ),
    "ADE20K": lambda: (
        photos("ADEChallengeData2016/images/training/ADE_train_{i:08}.jpg")
        | masks("ADEChallengeData2016/annotations/training/ADE_train_{i:08}.png")
        | {"ADEChallengeData2016/images/validation/ADE_val_1.jpg": small(9)}
    ),
    "Cityscapes": lambda: (
        photos("leftImg8bit/train/{kind}/{kind}_{i:06}_leftImg8bit.png")
        | masks("gtFine/train/{kind}/{kind}_{i:06}_gtFine_labelIds.png")
        | dict.fromkeys(each("gtFine/train/{kind}/{kind}_{i:06}_gtFine_color.png"), small(9))
    ),
    "CamVid": lambda: photos("CamVid/train/0_{i}.png") | masks("CamVid/trainannot/0_{i}.png"),
    "Pascal VOC, detection": lambda: (
        photos("VOC2012/JPEGImages/2007_{i:06}.jpg")
        | {f"VOC2012/Annotations/2007_{i:06}.xml": voc("abc"[LABELS[i]], (24, 16)) for i in SIX}
        | {"VOC2012/ImageSets/Main/train.txt": rows("2007_{i:06}")}
    ),
    "YOLO": lambda: (
        photos("images/train/{i}.jpg")
        | {f"labels/train/{i}.txt": b"%d 0.5 0.5 0.2 0.2" % LABELS[i] for i in SIX}
    ),
    "Hugging Face, image folder": lambda: (
        photos("train/{i}.jpg")
        | {
            "train/metadata.jsonl": lines(
                *(json.dumps({"file_name": f"{i}.jpg", "label": LABELS[i]}) for i in SIX)
            )
        }
    ),
    "Hugging Face, Parquet": lambda: {"repo/data/train-00000-of-00001.parquet": parquet()},
    "img2dataset, as files": lambda: (
        TABLES | with_side_files("output/0000{n}/0000{n}000{i}", **DOWNLOAD)
    ),
    "img2dataset, as WebDataset": lambda: (
        {k: v for k, v in TABLES.items() if "2" not in k}
        | {
            f"output/0000{i}.tar": tar
            for i, tar in enumerate(in_two(with_side_files("{i:09}", **DOWNLOAD)))
        }
    ),
    "WebDataset": lambda: {
        f"train-000{i}.tar": tar for i, tar in enumerate(in_two(with_side_files("{i}", cls="{n}")))
    },
}
NO_LABELS = {"class/label": [None] * 6}
OTHER_RESULTS = {
    "ImageNetV2": {"class/label": [[(2, 10, 999)[n]] for n in LABELS]},
    "COCO": NO_LABELS | {"category_id": [[n] for n in LABELS]},
    "Pascal VOC, segmentation": NO_LABELS | {"SegmentationClass": [[small(10 + i)] for i in SIX]},
    "ADE20K": NO_LABELS | {"annotations": [[small(10 + i)] for i in SIX]},
    "Cityscapes": NO_LABELS | {"mask": [[small(10 + i)] for i in SIX]},
    "CamVid": NO_LABELS | {"mask": [[small(10 + i)] for i in SIX]},
    "Pascal VOC, detection": NO_LABELS | {"category_id": [[n] for n in LABELS]},
    "YOLO": NO_LABELS | {"category_id": [[n] for n in LABELS]},
    "CelebA": NO_LABELS | {"Male": [[n] for n in LABELS]},
    "Flickr8k, as on Kaggle": NO_LABELS | {"caption": CAPTIONS},
    "img2dataset, as files": NO_LABELS | {"txt": CAPTIONS},
    "img2dataset, as WebDataset": NO_LABELS | {"txt": CAPTIONS},
}


@pytest.mark.parametrize("dataset", sorted({*COMMANDS, *MINIATURES}))
def test_the_command_gives_the_right_labels(run, here, dataset):
    put(MINIATURES[dataset]())
    result = run(*shlex.split(COMMANDS[dataset]))
    assert result.status == 0, result.err
    assert "warning" not in result.err
    records = list(ofpipe.OFRecordDataset("data"))
    expected = OTHER_RESULTS.get(dataset, {"class/label": [[n] for n in LABELS]})
    assert {key: values_by_photo(records, key) for key in expected} == expected
