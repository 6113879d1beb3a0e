"""WebDataset's convention: members whose names agree up to the first dot are one sample."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from ofpipe._base.errors import warn
from ofpipe._listing import names
from ofpipe._listing.archives import Archives
from ofpipe._listing.folder_names import are_numbered, are_shard_names, is_mask_folder
from ofpipe._listing.interface import Keys
from ofpipe._listing.side_files import are_captions

Sample = list[int]  # its image, then its other members


def key_and_extension(name: str) -> tuple[str, str]:
    folder, slash, base = name.rpartition("/")
    stem, _, extension = base.partition(".")
    return folder + slash + stem, extension.lower()


def feature_name(name: str, image: str) -> str:
    """A member's extension, without what a name such as photo_v1.5.jpg has after its first dot."""
    stem, extension = names.stem_of(image), key_and_extension(name)[1]
    if _is_numbered(stem) and name.startswith(f"{stem}."):
        return name[len(stem) + 1 :].lower()
    return extension


def are_shards(archives: Archives, members: Sequence[int]) -> bool:
    """Class folders may have annotations beside their images too, but no .cls files."""
    images = beside = labels = 0
    places, captions = set(), array("q")
    for number, group in _groups(archives, members):
        found = [archives.names[member] for member in group]
        if not (count := sum(map(names.is_image_name, found))):
            continue
        # A mask is no sample, but cat.1.jpg and cat.2.jpg are two, though they share a key.
        images += count if any(map(_is_numbered, found)) else 1
        places.add((number, names.folder_of(found[0])))
        for member, name in zip(group, found, strict=True):
            text, extension = archives.label_text(member), key_and_extension(name)[1]
            if names.is_image_name(name):
                beside += count > 1 and _is_mask(name)
            else:
                if text and text.is_member and not text.is_guess:
                    return True
                labels += text is not None and (text.is_member or not text.is_guess)
                beside += not _is_numbered(name)
                if extension in names.CAPTIONS:
                    captions.append(member)
    folders, numbers = {folder for _, folder in places}, {number for number, _ in places}
    if len(places) == len(numbers) and 2 * labels > images:
        return True  # a folder in each shard, and labels in the JSON members
    if len(folders) == 1:
        return 2 * beside > images
    is_sharded = are_numbered(folders) or may_be_shards(archives)
    has_captions = 2 * len(captions) > images and are_captions(archives, captions)
    return is_sharded and (has_captions or 2 * labels > images)


def may_be_shards(archives: Archives) -> bool:
    """Numbered archives without entries for their folders, which `tar` and `zip` would write."""
    depth = max(archive.depth for archive in archives.archives)
    stems = {archive.stem for archive in archives.archives if archive.depth == depth}
    return are_shard_names(stems) and not archives.folders


def samples(archives: Archives, members: Sequence[int], keys: Keys) -> Iterator[Sample]:
    """Counts the members that belong to no image as passed over."""
    name_of = archives.names.__getitem__

    def preference(member: int) -> tuple[bool, int, bool]:
        name = name_of(member)
        return _is_mask(name), name.count("."), ".jp" not in name.lower()

    count, strays = 0, Counter[str]()
    examples: dict[str, str] = {}
    imageless = array("q")
    for _, group in _groups(archives, members):
        for run in _runs(group, archives.names):
            if keys.image is None:
                images = [member for member in run if names.is_image_name(name_of(member))]
            else:
                images = [m for m in run if key_and_extension(name_of(m))[1] == keys.image.lower()]
            if not images:
                archives.passed_over["members without an image"] += len(run)
                imageless.extend(run)
                continue
            # x.jpg is the image, and x.mask.png or x.png beside it an annotation.
            image = images[0] if len(images) == 1 else min(images, key=preference)
            count += 1
            for name in map(name_of, set(images) - {image}):
                strays[extension := key_and_extension(name)[1]] += 1
                examples.setdefault(extension, f"{name} of {name_of(image)}")
            yield [image, *(member for member in run if member != image)]
    if unread := names.unread_pictures(map(name_of, imageless)):
        warn(unread)
    # Most samples have a mask, or none has; v1.2.jpg beside v1.1.jpg is something else.
    if rare := sorted(extension for extension, found in strays.items() if 2 * found <= count):
        warn(
            f"{sum(strays[extension] for extension in rare):,} images are stored as a feature of "
            f"another, whose name is the same up to the first dot, such as {examples[rare[0]]}"
        )


def _is_mask(name: str) -> bool:
    """Such as x.mask.png."""
    return is_mask_folder(key_and_extension(name)[1].rpartition(".")[0])


def _is_numbered(name: str) -> bool:
    return key_and_extension(name)[1][:1].isdigit()


def _groups(archives: Archives, members: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
    """The members of each archive that share a key, with the archive's number."""
    for number, inside in groupby(members, archives.archive_of.__getitem__):
        groups: dict[str, list[int]] = {}
        for member in inside:
            groups.setdefault(key_and_extension(archives.names[member])[0], []).append(member)
        yield from ((number, group) for group in groups.values())


def _are_numbered_samples(group: list[str]) -> bool:
    """Several images that each have files of their own stem, as cat.1.jpg has cat.1.cls."""
    stems = {name.rpartition(".")[0] for name in group}
    if not 1 < len(stems) < len(group) or not all(map(_is_numbered, stems)):
        return False
    return stems == {names.stem_of(name) for name in group if names.is_image_name(name)}


def _runs(group: list[int], all_names: Sequence[str]) -> Iterator[list[int]]:
    """A key that is used again starts another sample, and so does cat.2.jpg after cat.1.jpg."""
    found = [all_names[member] for member in group]
    if _are_numbered_samples(found):
        by_stem: dict[str, list[int]] = {}
        for member, name in zip(group, found, strict=True):
            by_stem.setdefault(name.rpartition(".")[0], []).append(member)
        yield from by_stem.values()
        return
    run: dict[str, int] = {}
    for member, name in zip(group, found, strict=True):
        if name in run:
            yield list(run.values())
            run = {}
        run[name] = member
    yield list(run.values())
