"""Reads the samples of a Manifest whole, in any order."""

from array import array

from ofpipe._base.errors import DataError, MachineError
from ofpipe._convert.rows import Item, Rows
from ofpipe._convert.spool import Spool
from ofpipe._listing.files.loose import Files
from ofpipe._listing.files.unreadable import moved
from ofpipe._listing.manifest import Manifest


class SampleReader:
    """May be called from several threads at once."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.sizes, self.versions = manifest, array("q"), array("q")
        self.faults = {row: manifest.error(row, cause) for row, cause in manifest.faults.items()}
        for row in range(len(manifest)):
            size, version, fault = manifest.files.status(manifest.image(row))
            self.sizes.append(size)
            self.versions.append(version)
            if fault:
                self.faults.setdefault(row, manifest.error(row, fault))
        for files, _, rows, _, members in manifest.attached:
            for row, member in zip(rows.tolist(), members.tolist(), strict=True):
                size, version, fault = files.status(member)
                self.sizes[row] += size
                self.versions[row] = max(self.versions[row], version)
                if fault:
                    self.faults.setdefault(row, files.error(member, fault))

    def _files(self, row: int) -> dict[str, tuple[Files, int]]:
        """Gives the image under the key "", and then the files that are its fields."""
        return {"": (self.manifest.files, self.manifest.image(row))} | self.manifest.files_at(row)

    def fill(self, spool: Spool) -> None:
        """Copies what can only be read from start to end into the spool."""
        if not (source := self.manifest.files).is_streamed(None):
            return
        rows, members = array("q"), array("q")
        for row in spool.wanted_rows():
            for files, member in self._files(row).values():
                if files.is_streamed(member) and row not in self.faults:
                    rows.append(row)
                    members.append(member)
        for i, read in source.stream(members):
            try:
                spool.put(rows[i], members[i], read())
            except MachineError:
                raise
            except DataError as error:
                self.faults.setdefault(rows[i], moved(error, source.error(members[i], "")))

    def read(self, row: int, spool: Spool) -> Item:
        """Raises DataError for a bad row."""
        if row in self.faults:
            raise self.faults[row]
        manifest, found = self.manifest, {}
        try:
            for key, (files, member) in self._files(row).items():
                is_spooled = files.is_streamed(member)
                found[key] = spool.get(row, member) if is_spooled else files.read(member)
            data = found.pop("")
            if isinstance(files, Rows):
                item = files.item(row, data)
            else:
                item = Item(manifest.names[row], data, manifest.fields_at(row) | found)
        except DataError as error:
            place = files.error(member, "") if key else manifest.error(row, "")
            raise moved(error, place) from error
        if manifest.labels:
            item.label = manifest.labels[row]
        return item
