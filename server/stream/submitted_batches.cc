#include "server/stream/submitted_batches.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <utility>

#include "common/channel.h"
#include "common/fail.h"
#include "common/mapping.h"
#include "server/stream/collator.h"

namespace stoker::stream {
namespace {

constexpr std::size_t kMaxWaitingBatches = 4096;

/// Readers hold this, since they may outlast the plan.
struct Programs {
  proto::Submit message;
  std::shared_ptr<const cache::SourceCache> sources;
  std::unique_ptr<const Mapping> attached;
  std::vector<ClientProgram> rows;
};

class ProgramBatch final : public BatchPlan {
 public:
  ProgramBatch(const std::shared_ptr<const Programs>& programs, const Prefetcher& prefetcher,
               std::atomic<std::int64_t>& rendered)
      : programs_(programs),
        inputs_(prefetcher.start(
            {static_cast<int>(programs->rows.size()),
             [&](int row) { return programs->rows[row].source_to_borrow(); },
             [programs](int row, cache::Loaded* lent) { return programs->rows[row].load(lent); }})),
        rendered_rows_(rendered) {}

  Cursor cursor() const override {
    return {programs_->message.epoch(), programs_->message.consumed()};
  }
  int rows() const override { return static_cast<int>(programs_->rows.size()); }

  Row row(int index) override {
    Row row{.sample = index, .valid = true};
    try {
      row.content = programs_->rows[index].render(inputs_.take(index));
      rendered_rows_.fetch_add(1, std::memory_order_relaxed);
    } catch (...) {
      row.error = std::current_exception();
    }
    return row;
  }

  std::string name_of(const Row& row) const override { return programs_->rows[row.sample].name(); }

 private:
  std::shared_ptr<const Programs> programs_;
  Prefetcher::Batch inputs_;
  std::atomic<std::int64_t>& rendered_rows_;
};

std::unique_ptr<const Mapping> map_attached(const Descriptor& memory, std::size_t size_bytes) {
  // A client that shrank it would kill the daemon with SIGBUS.
  const int seals = fcntl(memory.get(), F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(memory.get(), &status) != 0 ||
      std::cmp_less(status.st_size, size_bytes)) {
    throw ConfigError("the attached memory must have its size, and be sealed against shrinking");
  }
  return std::make_unique<Mapping>(memory.get(), size_bytes);
}

std::uint64_t digest_of_programs(const ProgramMessages& programs, Bytes attached) {
  std::uint64_t digest = XXH3_64bits(attached.data(), attached.size());
  for (const proto::Program& program : programs) {
    const std::string bytes = program.SerializeAsString();
    digest = XXH3_64bits_withSeed(bytes.data(), bytes.size(), digest);
  }
  return digest;
}

/// What all rows' outputs have in common. Sizes that differ are found, and named, when they are
/// run.
BatchWriter::Contents common_contents(const std::vector<ClientProgram>& rows) {
  BatchWriter::Contents contents = rows.front().contents();
  const auto is_alike = [](const program::Output& one, const program::Output& other) {
    return one.is_mask == other.is_mask && one.shape.channels == other.shape.channels;
  };
  for (const ClientProgram& row : rows) {
    if (!std::ranges::equal(row.outputs(), contents.outputs, is_alike)) {
      fail<ConfigError>("{} and {} cannot share a batch: their outputs differ in number or kind",
                        rows.front().name(), row.name());
    }
    for (std::size_t i = 0; i < contents.outputs.size(); ++i) {
      contents.outputs[i].may_be_erased |= row.outputs()[i].may_be_erased;
    }
  }
  return contents;
}

}  // namespace

void SubmittedBatches::add(proto::Submit batch, const Descriptor& attached) {
  const std::size_t size_bytes =
      batch.ByteSizeLong() + std::min<std::size_t>(batch.attached_bytes(), kMaxFrameBytes);
  if (waiting_.size() == kMaxWaitingBatches || waiting_bytes_ + size_bytes > kMaxFrameBytes) {
    fail<ConfigError>("over {} batches or {} bytes of programs are waiting; take batches first",
                      kMaxWaitingBatches, kMaxFrameBytes);
  }
  const auto programs = std::make_shared<Programs>(Programs{std::move(batch), sources_});
  const proto::Submit& message = programs->message;
  const auto& rows = message.has_collated() ? message.collated().programs() : message.rows();
  Bytes contents;
  if (message.attached_bytes() > 0) {
    programs->attached = map_attached(attached, message.attached_bytes());
    contents = {programs->attached->data(), programs->attached->size_bytes()};
  }
  programs->rows = checked_programs(rows, *sources_, contents);
  *spec_.mutable_finish() = message.finish();
  auto writer = message.has_collated()
                    ? std::make_shared<BatchWriter>(std::make_shared<Collator>(
                          message.collated().collation(), programs->rows, spec_.finish_on_device()))
                    : std::make_shared<BatchWriter>(spec_, common_contents(programs->rows));
  const auto make = [&]() -> std::shared_ptr<BatchPlan> {
    return std::make_shared<ProgramBatch>(programs, prefetcher_, rendered_rows_);
  };
  const std::size_t window = std::size_t{2} * ring_slots(spec_.prefetch_factor());
  auto plan = replicas_ ? replicas_->plan_at({message.epoch(), message.consumed()},
                                             digest_of_programs(rows, contents), window, make)
                        : make();
  waiting_.push_back({{std::move(plan), std::move(writer)}, size_bytes});
  waiting_bytes_ += size_bytes;
  on_progress();
}

std::optional<BatchSource::Next> SubmittedBatches::next() {
  if (waiting_.empty()) return std::nullopt;
  Waiting first = std::move(waiting_.front());
  waiting_.pop_front();
  waiting_bytes_ -= first.size_bytes;
  return std::move(first.batch);
}

}  // namespace stoker::stream
