// Turns the cells of a Python table into a proto::Table, so that no object is kept for a row.

#include <nanobind/stl/vector.h>
#include <zstd.h>

#include <algorithm>
#include <cmath>

#include "client/python/bindings.h"
#include "common/cells.h"
#include "common/channel.h"
#include "common/fail.h"
#include "proto/dataset.pb.h"

namespace stoker::python {
namespace {

class TableWriter {
 public:
  /// `simplify` turns any other value into None, a str, bytes, a number or a list, or into the
  /// Ellipsis if it has no text.
  TableWriter(const nb::list& titles, const std::vector<int>& columns, nb::callable simplify)
      : simplify_(std::move(simplify)) {
    for (const nb::handle title : titles) table().add_titles(std::string(bytes_in(title)));
    table().mutable_columns()->Assign(columns.begin(), columns.end());
  }

  /// Takes a list of cells for each of the columns, all of one length.
  void add(const std::vector<nb::list>& columns) {
    constexpr std::size_t kFrameBytes = 4 << 20;
    for (std::size_t row = 0; !columns.empty() && row < columns[0].size(); ++row) {
      for (const nb::list& column : columns) {
        if (row >= column.size()) throw ConfigError("the table's columns differ in length");
        append(column[row], false);
        rows_.push_back('\0');
      }
      if (rows_.size() >= kFrameBytes) end_frame();
    }
  }

  /// A serialized Content.
  nb::bytes finish() {
    end_frame();
    return to_bytes(std::exchange(content_, {}));
  }

 private:
  proto::Table& table() { return *content_.mutable_table(); }

  void append(nb::handle cell, bool is_item) {
    PyObject* const value = cell.ptr();
    if (PyUnicode_Check(value)) {
      append_text(cell);
    } else if (PyLong_Check(value)) {
      std::int64_t number = 0;
      rows_ += PyBool_Check(value)          ? (value == Py_True ? "1" : "0")
               : nb::try_cast(cell, number) ? fmt::format_int(number).c_str()
                                            : nb::str(cell).c_str();
    } else if (PyFloat_Check(value)) {
      append_float(PyFloat_AsDouble(value));
    } else if (PyList_Check(value) && !is_item) {
      append_list(cell);
    } else if (PyBytes_Check(value)) {
      // A path, unless it is an image's own bytes.
      const std::string_view bytes = bytes_in(cell);
      std::ranges::any_of(bytes, is_reserved) ? rows_ += kNoTextMark : rows_ += bytes;
    } else if (PyList_Check(value) || value == Py_Ellipsis) {
      rows_ += kNoTextMark;
    } else if (!cell.is_none()) {
      append(simplify_(cell), is_item);
    }
  }

  void append_text(nb::handle cell) {
    Py_ssize_t size_bytes = 0;
    const char* text = PyUnicode_AsUTF8AndSize(cell.ptr(), &size_bytes);
    if (text == nullptr) {
      PyErr_Clear();
      return append(simplify_(cell), true);
    }
    rows_.append(text, size_bytes);
    std::replace_if(rows_.end() - size_bytes, rows_.end(), is_reserved, '?');
  }

  /// As in a CSV file of pandas: NaN is empty, and 2.0 stays a float.
  void append_float(double number) {
    if (std::isnan(number)) return;
    const std::size_t begin = rows_.size();
    fmt::format_to(std::back_inserter(rows_), "{}", number);
    if (rows_.find_first_of(".ei", begin) == std::string::npos) rows_ += ".0";
  }

  void append_list(nb::handle items) {
    const std::size_t begin = rows_.size();
    rows_ += kListMark;
    for (const nb::handle item : items) {
      append(item, true);
      rows_ += kItemSeparator;
    }
    if (rows_.back() == kItemSeparator) rows_.pop_back();
    if (rows_.find(kNoTextMark, begin) != std::string::npos)
      rows_.replace(begin, std::string::npos, 1, kNoTextMark);
  }

  void end_frame() {
    if (rows_.empty()) return;
    packed_.resize(ZSTD_compressBound(rows_.size()));
    const std::size_t size_bytes =
        ZSTD_compress(packed_.data(), packed_.size(), rows_.data(), rows_.size(), 1);
    if (ZSTD_isError(size_bytes) != 0) throw std::bad_alloc();
    if ((frames_bytes_ += size_bytes) > kMaxFrameBytes / 16 * 15) {
      throw ConfigError(
          "the table's columns take over 960 MiB, compressed; save it as CSV or JSON Lines");
    }
    table().add_frames(packed_.data(), size_bytes);
    rows_.clear();
  }

  nb::callable simplify_;
  proto::Content content_;
  std::string rows_;
  std::string packed_;
  std::size_t frames_bytes_ = 0;
};

}  // namespace

void bind_table(nb::module_& module) {
  nb::class_<TableWriter>(module, "TableWriter")
      .def(nb::init<const nb::list&, const std::vector<int>&, nb::callable>())
      .def("add", &TableWriter::add)
      .def("finish", &TableWriter::finish);
}

}  // namespace stoker::python
