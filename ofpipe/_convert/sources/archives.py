"""Archives of class folders, and WebDataset shards."""

import posixpath

from ofpipe._base.errors import DataError
from ofpipe._convert.sources import names, webdataset
from ofpipe._convert.sources.interface import NO_LABEL, ImageSource, Item, Keys, Label
from ofpipe._convert.sources.label_texts import number_texts, parse_labels
from ofpipe._convert.sources.members import Archives, Member
from ofpipe._convert.sources.packed import Piece
from ofpipe._convert.sources.webdataset import Sample
from ofpipe._convert.spool import Spool


class ArchiveSource(ImageSource):
    def __init__(self, archives: Archives, keys: Keys) -> None:
        super().__init__()
        self._archives = archives
        self._versions = [path.stat().st_mtime_ns for path in archives.paths]
        self._samples: list[Sample] = []
        members: list[Member] = []
        folders: set[str] = set()
        texts: dict[Piece, str] = {}
        for file in range(len(archives.paths)):
            for member, read in archives.members(file):
                if any(map(names.is_hidden, member.name.split("/"))):
                    self.passed_over[names.HIDDEN] += not member.name.endswith("/")
                    continue
                folders.add(posixpath.dirname(member.name))
                if not member.name.endswith("/"):
                    members.append(member)
                    if (text := webdataset.label_text(member, read, keys)) is not None:
                        texts[member.piece] = text
        if keys != Keys() or _are_shards(members, texts):
            self._list_shards(members, texts, keys)
        else:
            self._list_folders(members, folders)
            if self.classes and 2 * len(texts) > len(self):
                names.warn("the labels are the folders', not the JSON files'; see --label-key")

    def _list_folders(self, members: list[Member], folders: set[str]) -> None:
        # Unpacking would leave only the last of a name, as `tar -u` means it to.
        latest = {(member.piece.file, member.name): member for member in members}
        self.passed_over["replaced by a later member"] += len(members) - len(latest)
        images = [member for member in latest.values() if names.is_image_name(member.name)]
        images.sort(key=lambda member: member.name)
        self.passed_over[names.NOT_IMAGES] += len(latest) - len(images)
        if unread := [m for m in members if m.fault and not names.is_image_name(m.name)]:
            names.warn(f"{unread[0].name} is passed over: {unread[0].fault}")
        wrapper = _wrapper(images)
        inner = [member.name.removeprefix(wrapper) for member in images]
        tops = {f[len(wrapper) :].split("/")[0] for f in folders if f.startswith(wrapper)} - {""}
        self.classes, labels = names.label_by_folder(inner, tops, self.passed_over)
        if self.classes and len(self.classes) == 1:
            names.warn(f"all images lie in the folder {self.classes[0]}, so that is their class")
        content = "class folders" if self.classes else "images"
        self.kind = f"{content} in {self._archives.kind}"
        for name, member, label in zip(inner, images, labels, strict=True):
            if label is not None:
                self._add_sample(name, Sample(member), label)

    def _list_shards(self, members: list[Member], texts: dict[Piece, str], keys: Keys) -> None:
        self.kind = "WebDataset shards"
        found = []
        for sample in webdataset.samples(members, keys):
            if sample is None:
                self.passed_over["members without an image"] += 1
                continue
            self._add_sample(sample.image.name, sample, NO_LABEL)
            labelled = [member for member in sample.others if member.piece in texts]
            labelled.sort(key=lambda member: not webdataset.is_label_member(member.name, keys))
            found.append(texts[labelled[0].piece] if labelled else "")
        self._point_out_stray_images()
        if any(found):
            remedy = "--label-key chooses another member or JSON field"
            self.classes, self.labels = parse_labels(found, self.error, remedy)
            self.number_texts = number_texts(found)
        elif found and keys.label is not None:
            raise self.error(0, f"no sample has a member or JSON field {keys.label!r:.80}")

    def _point_out_stray_images(self) -> None:
        """Most samples have a mask, or none has; v1.2.jpg beside v1.1.jpg is something else."""
        by_extension: dict[str, list[tuple[str, str]]] = {}
        for image, others in self._samples:
            for name in filter(names.is_image_name, (member.name for member in others)):
                extension = webdataset.key_and_extension(name)[1]
                by_extension.setdefault(extension, []).append((name, image.name))
        if strays := [
            p for pairs in by_extension.values() if 2 * len(pairs) <= len(self) for p in pairs
        ]:
            names.warn(
                f"{len(strays):,} images are stored as a feature of another, whose name is the "
                f"same up to the first dot, such as {strays[0][0]} of {strays[0][1]}"
            )

    def _add_sample(self, name: str, sample: Sample, label: Label) -> None:
        members = sample.image, *sample.others
        size = sum(member.piece.size for member in members)
        self.add(name, size, self._versions[sample.image.piece.file], label)
        self._samples.append(sample)
        if faults := [member.fault for member in members if member.fault]:
            self.faults[len(self) - 1] = self.error(len(self) - 1, faults[0])

    def fill(self, spool: Spool) -> None:
        def pieces_of(row: int) -> list[Piece]:
            image, others = self._samples[row]
            return [member.piece for member in (image, *others)]

        self._archives.fill(spool, pieces_of)

    def read(self, row: int, spool: Spool) -> Item:
        image, others = self._samples[row]
        try:
            data, *rest = (self._archives.read(row, m.piece, spool) for m in (image, *others))
        except DataError as error:
            raise self.error(row, error.cause) from error
        keys = [webdataset.key_and_extension(member.name)[1] for member in others]
        keys = [key.encode(errors="backslashreplace").decode() for key in keys]
        return Item(self.names[row], data, self.labels[row], dict(zip(keys, rest, strict=True)))

    def error(self, row: int, cause: str) -> DataError:
        image = self._samples[row].image
        archive = self._archives.paths[image.piece.file]
        return DataError(cause, part=str(archive), filename=image.name)

    def close(self) -> None:
        self._archives.close()


def _are_shards(members: list[Member], texts: dict[Piece, str]) -> bool:
    """Class folders may have annotations beside their images too, but no .cls files."""
    images = [member for member in members if names.is_image_name(member.name)]
    stems = {webdataset.key_and_extension(member.name)[0] for member in images}
    beside = []
    for member in members:
        stem, extension = webdataset.key_and_extension(member.name)
        if stem in stems and "." not in extension and not names.is_image_name(member.name):
            beside.append(member.name)
    if any(webdataset.is_label_member(name, Keys()) for name in beside):
        return True
    places = {(member.piece.file, posixpath.dirname(member.name)) for member in images}
    if len(places) == len({file for file, _ in places}) and 2 * len(texts) > len(images):
        return True  # a folder in each shard, and labels in the JSON members
    in_one_folder = len({posixpath.dirname(member.name) for member in images}) == 1
    # cat.1.jpg, cat.2.jpg and one cat.txt share a key, but are no sample.
    return in_one_folder and 2 * len(beside) > len(images)


def _wrapper(images: list[Member]) -> str:
    """The folders around the class folders, as in an archive made by `tar cf a.tar photos/`."""
    folders = {posixpath.dirname(member.name) for member in images}
    common = posixpath.commonpath(list(folders)) if folders else ""
    if len(folders) == 1:  # the only class
        common = posixpath.dirname(common)
    return f"{common}/" if common else ""
