#include "server/dataset/image_list.h"

#include <algorithm>
#include <map>

#include "server/dataset/file_list.h"
#include "server/dataset/opening.h"
#include "server/dataset/registry.h"
#include "server/dataset/table/label_column.h"
#include "server/dataset/table/path_column.h"
#include "server/dataset/table/text_list.h"

namespace stoker::dataset {
namespace {

constexpr std::int64_t kMaxListBytes = std::int64_t{4} << 30;

/// A string that doubles as it grows has its content twice for a moment. Pages that stay untouched
/// cost nothing.
void reserve_for_all(std::string& text, const Progress& progress) {
  constexpr std::size_t kMaxReservedBytes = std::size_t{1} << 32;
  const std::int64_t done = progress.done;
  if (done == 0 || text.size() < text.capacity() / 4 * 3) return;
  const double times = 1.5 * static_cast<double>(progress.total) / static_cast<double>(done);
  text.reserve(std::min(kMaxReservedBytes,
                        static_cast<std::size_t>(times * static_cast<double>(text.size()))));
}

bool is_masks_title(std::string_view title) {
  return has_word_among(title, {"mask", "segment", "annotation"});
}

/// Turns a table's rows into samples.
class ListReader {
 public:
  ListReader(const ListSpec& spec, Table& table, Progress& progress)
      : spec_(spec),
        table_(table),
        progress_(progress),
        first_rows_(probe()),
        columns_(table.outline(), first_rows_) {}

  std::shared_ptr<Dataset> read(storage::Version version) && {
    if (first_rows_.empty()) fail<ConfigError>("{} is empty: it lists no image", spec_.file());
    std::vector<std::size_t> taken;
    std::optional<PathColumn> mask;
    std::optional<std::size_t> text;
    PathColumn image = naming_table([&] { return choose_columns(taken, mask, text); });
    for (const PathColumn* paths : {&image, mask ? &*mask : nullptr}) {
      if (const std::string cause = paths != nullptr ? paths->why_no_files() : ""; !cause.empty()) {
        fail<ConfigError>("{}: {}", at_line(first_rows_[0].line), cause);
      }
    }
    LabelColumns labels = naming_table([&] {
      return LabelColumns(spec_, table_.outline(), columns_, first_rows_, image.pattern(), taken);
    });

    for_each_row([&](const Cells& cells) {
      image.append(cells, *listing_.mutable_paths());
      labels.append(cells);
      if (mask) mask->append(cells, *listing_.mutable_mask_paths());
      if (!text) return;
      check_text_cell(cell_in(cells, *text), columns_, *text, false);
      listing_.mutable_captions()->append(cell_in(cells, *text)).push_back('\0');
    });
    listing_.set_root(spec_.root());
    std::vector<std::string> warnings =
        labels.finish([&](std::int64_t sample) { return at_line(line_of(sample)); }, listing_);
    const std::size_t first = image.pattern().fields().front().column;
    if (spec_.image().empty() && is_masks_title(columns_.title(first))) {
      warnings = {fmt::format(
          "the image is taken from column {}; name the columns with image= and mask=; {}",
          columns_.name(first), columns_.all())};
    }
    if (!table_.outline().doubt.empty()) warnings.push_back(table_.outline().doubt);
    ListingNotes notes{version};
    for (const std::string& warning : warnings)
      notes.warnings.push_back(fmt::format("{}: {}", spec_.file(), warning));
    notes.reading.set_form(table_.outline().form);
    for (std::size_t column = 0; column < columns_.size(); ++column) {
      proto::TableReading::Column& noted = *notes.reading.add_columns();
      const std::string_view title = columns_.title(column);
      noted.set_name(title.empty() ? std::to_string(column) : std::string(title));
      const auto add_role = [&](bool has_it, const char* role, bool is_guessed = false) {
        if (!has_it) return;
        noted.set_role(fmt::format("{}{}{}{}", noted.role(), noted.role().empty() ? "" : ", ", role,
                                   is_guessed ? " (guessed)" : ""));
      };
      add_role(image.pattern().uses(column), "image", spec_.image().empty());
      add_role(std::ranges::count(labels.taken(), column) > 0, "label", guesses_label(spec_));
      add_role(text == column, "text");
      add_role(mask && mask->pattern().uses(column), "mask");
      add_role(noted.role().empty(), "ignored");
    }
    return std::make_shared<FileList>(spec_.file(), std::move(listing_), spec_.mask_values(),
                                      std::move(notes));
  }

 private:
  std::string at_line(std::int64_t line) const {
    return fmt::format("{}, {} {}", spec_.file(), table_.outline().unit, line);
  }

  std::int64_t line_of(std::int64_t sample) const {
    return sample + std::prev(line_offsets_.upper_bound(sample))->second;
  }

  template <class Action>
  std::invoke_result_t<Action> naming_table(const Action& action) const {
    try {
      return action();
    } catch (const ConfigError& error) {
      fail<ConfigError>("{}: {}", spec_.file(), error.what());
    }
  }

  bool next_row(Cells& cells) const {
    try {
      return table_.next(cells);
    } catch (const ConfigError& error) {
      fail<ConfigError>("{}: {}", at_line(table_.line()), error.what());
    }
  }

  std::vector<KeptRow> probe() const {
    std::vector<KeptRow> rows;
    for (Cells cells; rows.size() < kProbedRows && next_row(cells);) {
      rows.emplace_back(cells, table_.line());
    }
    return rows;
  }

  /// Gives the image's. `taken` gets all that are not the label's.
  PathColumn choose_columns(std::vector<std::size_t>& taken, std::optional<PathColumn>& mask,
                            std::optional<std::size_t>& text) const {
    const auto take = [&](const char* parameter, const PathPattern& pattern) {
      for (const PathPattern::Field& field : pattern.fields()) taken.push_back(field.column);
      return PathColumn(parameter, pattern, spec_.root(), columns_, first_rows_);
    };
    if (!spec_.text().empty()) taken.push_back(text.emplace(columns_.find("text", spec_.text())));
    // A mask's pattern may well be made of the image's column.
    std::vector<std::size_t> no_image = taken;
    if (!spec_.mask().empty()) {
      mask.emplace(take("mask", columns_.find_path("mask", spec_.mask())));
      if (!PathPattern::is_pattern(spec_.mask())) no_image = taken;
    } else if (!spec_.mask_values().stored().empty()) {
      throw ConfigError("mask_values needs masks; name their column with mask=");
    }
    if (!spec_.image().empty()) return take("image", columns_.find_path("image", spec_.image()));
    for (const std::string& label : spec_.label())
      no_image.push_back(columns_.find("label", label));
    for (std::size_t column = 0; names_columns(spec_) && column < columns_.size(); ++column) {
      if (is_masks_title(columns_.title(column))) no_image.push_back(column);
    }
    for (const KeptRow& row : first_rows_) {
      const auto column = find_path_cell(spec_.root(), row.cells(), no_image);
      if (column) return take("image", PathPattern(*column));
    }
    return take("image", PathPattern(std::size_t{0}));
  }

  template <class Add>
  void for_each_row(const Add& add) {
    constexpr std::int64_t kRowsPerReport = 1 << 12;
    std::int64_t sample = 0;
    std::int64_t offset = -1;
    const auto take = [&](const Cells& cells, std::int64_t line) {
      if (line - sample != offset) line_offsets_[sample] = offset = line - sample;
      try {
        add(cells);
      } catch (const ConfigError& error) {
        fail<ConfigError>("{}: {}", at_line(line), error.what());
      }
      if (++sample % kRowsPerReport != 0) return;
      progress_.samples = sample;
      reserve_for_all(*listing_.mutable_paths(), progress_);
      reserve_for_all(*listing_.mutable_mask_paths(), progress_);
      reserve_for_all(*listing_.mutable_captions(), progress_);
    };
    for (const KeptRow& row : first_rows_) take(row.cells(), row.line);
    for (Cells cells; next_row(cells);) take(cells, table_.line());
  }

  const ListSpec& spec_;
  Table& table_;
  Progress& progress_;
  std::vector<KeptRow> first_rows_;
  Columns columns_;
  proto::Listing listing_;
  /// A sample's line less its number, from each sample on at which that changes.
  std::map<std::int64_t, std::int64_t> line_offsets_;
};

std::shared_ptr<Dataset> open_image_list(const proto::Dataset& spec, const Opening& how) {
  const std::string& path = spec.image_list().file();
  return opening(path, [&] {
    const storage::LargeFile file(path);
    if (file.is_remote()) how.progress.is_remote = true;
    if (file.size_bytes() > kMaxListBytes)
      fail<SampleError>("it is over the limit of {} GiB for a list", kMaxListBytes >> 30);
    const auto read = [&](std::int64_t offset_bytes, std::span<char> out) {
      file.read(offset_bytes, out.size(), out.data());
    };
    TextWindow text(file.size_bytes(), read, how.progress);
    return read_image_list(spec.image_list(), text, file.status().version, how.progress);
  });
}

const Registration kImageList(proto::Dataset::kImageList, open_image_list);

}  // namespace

std::shared_ptr<Dataset> read_image_list(const ListSpec& spec, TextWindow& text,
                                         storage::Version version, Progress& progress) {
  std::unique_ptr<Table> table;
  try {
    table = is_json(spec.file(), text.ahead()) ? read_json_lines(text) : read_text_list(text, spec);
  } catch (const ConfigError& error) {
    fail<ConfigError>("{}: {}", spec.file(), error.what());
  }
  return ListReader(spec, *table, progress).read(version);
}

std::shared_ptr<Dataset> read_image_list(const ListSpec& spec, const proto::Table& table,
                                         Progress& progress) {
  const auto rows = read_sent_table(table, progress);
  return ListReader(spec, *rows, progress).read(storage::kNoVersion);
}

}  // namespace stoker::dataset
