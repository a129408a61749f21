#include <algorithm>

#include "common/fail.h"
#include "proto/dataset.pb.h"
#include "server/dataset/progress.h"
#include "server/dataset/snapshot.h"
#include "server/dataset/table/table.h"

namespace stoker::dataset {
namespace {

class SentTable final : public Table {
 public:
  SentTable(const proto::Table& table, Progress& progress) : table_(table), progress_(progress) {
    constexpr int kMaxColumns = 1 << 20;
    outline_ = {.form = "a table from Python",
                .titles = {table.titles().begin(), table.titles().end()},
                .unit = "row"};
    line_ = -1;
    progress_.total = table.frames_size();
    for (const int column : table.columns()) {
      if (column < 0 || column >= kMaxColumns) {
        fail<ConfigError>("the table has over {} columns", kMaxColumns);
      }
      width_ = std::max(width_, column + 1);
    }
  }

  bool next(Cells& cells) override {
    while (rest_.empty() && frames_read_ < table_.frames_size()) {
      rest_ = decompress(table_.frames(frames_read_++), frame_);
      progress_.done = frames_read_;
    }
    if (rest_.empty() || width_ == 0) return false;
    ++line_;
    cells.assign(width_, {});
    for (const int column : table_.columns()) {
      const std::size_t end = rest_.find('\0');
      if (end == std::string_view::npos) throw ConfigError("the table was sent in part");
      cells[column] = rest_.substr(0, end);
      rest_.remove_prefix(end + 1);
    }
    drop_empty_end(cells);
    return true;
  }

 private:
  const proto::Table& table_;
  Progress& progress_;
  int width_ = 0;
  int frames_read_ = 0;
  Buffer frame_;
  std::string_view rest_;
};

}  // namespace

std::unique_ptr<Table> read_sent_table(const proto::Table& table, Progress& progress) {
  return std::make_unique<SentTable>(table, progress);
}

}  // namespace stoker::dataset
