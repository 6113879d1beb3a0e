// Reading spans of local files, now or ahead of their turn.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/engine.h"
#include "system/file_set.h"

namespace ofpipe {
namespace {

using Spans = Array<const int64_t, nb::shape<-1, 3>>;

std::vector<FileSpan> checked_spans(const FileSet& files, const Spans& rows) {
  std::vector<FileSpan> spans(rows.shape(0));
  for (size_t i = 0; i < spans.size(); ++i) {
    spans[i] = {rows(i, 0), rows(i, 1), rows(i, 2)};
    require(static_cast<size_t>(spans[i].file) < files.size(), "a span names no file");
    require(lies_in(INT64_MAX / 2, spans[i].offset, spans[i].length), "a span lies in no file");
  }
  return spans;
}

void construct(FileSet* self, const nb::bytes& paths, int allowed, int64_t page_size,
               std::vector<size_t> first_pages, const nb::bytes& folder) {
  const size_t count = std::count(paths.c_str(), paths.c_str() + paths.size(), '\0');
  require(page_size == 0 || (page_size > 0 && !first_pages.empty() && first_pages.back() == count &&
                             std::is_sorted(first_pages.begin(), first_pages.end())),
          "pages and paths differ in number");
  new (self) FileSet({paths.c_str(), paths.size()}, allowed,
                     {page_size, std::move(first_pages), {folder.c_str(), folder.size()}});
}

void read(FileSet& files, Spans rows, Array<uint8_t> out, Array<int64_t> errors) {
  const std::vector<FileSpan> spans = checked_spans(files, rows);
  require(errors.size() == spans.size(), "the arguments differ in length");
  int64_t start = 0;
  for (const FileSpan& span : spans) {
    require(lies_in(out.size(), start, span.length), "a span lies outside its buffer");
    start += span.length;
  }
  const nb::gil_scoped_release released;
  FileSet::Reads reads(&files, spans);
  uint8_t* next = out.data();
  for (size_t i = 0; i < spans.size(); next += spans[i++].length) errors(i) = reads.read(i, next);
}

// A buffer that the garbage collector does not track, as it would the memoryview behind an array.
struct Lease {
  std::shared_ptr<BlockPool> pool;
  BlockPool::Block block;
  size_t size;
};

int export_lease(PyObject* self, Py_buffer* view, int flags) {
  const Lease& lease = *nb::inst_ptr<Lease>(self);
  return PyBuffer_FillInfo(view, self, lease.block.get(), lease.size, /*readonly=*/0, flags);
}

Lease take_block(const std::shared_ptr<BlockPool>& pool, size_t size) {
  Lease lease{pool, pool->take(size), size};
  if (!lease.block) throw std::bad_alloc();
  return lease;
}

}  // namespace

void bind_files(nb::module_& module) {
  nb::class_<FileSet>(module, "FileSet")
      .def("__init__", construct)
      .def_prop_ro("is_slow", [](const FileSet& files) { return files.ahead()->is_slow(); })
      .def("read", read, "spans"_a, "out"_a.noconvert(), "errors"_a.noconvert())
      .def("keep",
           [](FileSet& files, Spans rows) {
             for (const FileSpan& span : checked_spans(files, rows)) {
               files.ahead()->keep(span.file, span.end());
             }
           })
      .def("fetch", [](FileSet& files, Spans rows) {
        files.ahead()->fetch(checked_spans(files, rows), /*urgent=*/false);
      });
  nb::class_<ReadAhead::Hold>(module, "Hold")
      .def("__init__",
           [](ReadAhead::Hold* self, FileSet& files, Spans rows) {
             new (self) ReadAhead::Hold(files.ahead(), checked_spans(files, rows));
           })
      .def("wait", [](ReadAhead::Hold& hold, double seconds) {
        const nb::gil_scoped_release released;
        return hold.wait(std::chrono::duration<double>(seconds));
      });
  const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(export_lease)},
                               {0, nullptr}};
  nb::class_<Lease>(module, "Lease", nb::type_slots(slots));
  nb::class_<BlockPool>(module, "BlockPool").def(nb::init<>()).def("take", take_block);
  module.def("abandon_reads", FileSet::abandon_reads);
}

}  // namespace ofpipe
