#include "server/service/sample_requests.h"

#include <mutex>

#include "common/channel.h"
#include "common/fail.h"
#include "common/failure.h"
#include "server/codec/decode.h"
#include "server/stream/cache_policy.h"
#include "server/stream/collator.h"
#include "server/stream/prefetcher.h"
#include "server/system/memory_claim.h"

namespace stoker::service {
namespace {

constexpr int kMaxInspected = 1 << 16;

void check_samples(const dataset::Dataset& dataset, std::int64_t first, int count) {
  if (first < 0 || count < 1 || count > kMaxInspected || first > dataset.size() - count) {
    fail<ConfigError>("there are no {} sample(s) from {} on among {}", count, first,
                      dataset.size());
  }
}

void write_one_row(const stream::BatchWriter& writer, const stream::Rendered& row,
                   proto::Fetched& out) {
  const auto layout = writer.layout(row.shapes(), 1);
  const std::size_t size_bytes = extent_bytes(layout);
  if (size_bytes >= kMaxFrameBytes) {
    fail<ConfigError>("the sample's {} bytes are over the limit of {} for a message", size_bytes,
                      kMaxFrameBytes);
  }
  // It is copied on its way to the trainer.
  const system::MemoryClaim claim(2 * size_bytes, system::MemoryClaim::kForSample);
  if (writer.has_captions()) out.add_captions(row.caption);
  out.mutable_traps()->Add(row.traps.begin(), row.traps.end());
  for (const ArrayLayout& array : layout) to_proto(array, *out.add_arrays());
  out.mutable_data()->resize(size_bytes);
  writer.write(row, {}, layout, 0, reinterpret_cast<std::uint8_t*>(out.mutable_data()->data()));
}

void set_size(const Shape& shape, proto::Size* size) {
  size->set_width(shape.width);
  size->set_height(shape.height);
}

cache::Policy policy_for(const proto::Render& request, const std::string& group) {
  return {.last_tier = stream::last_tier_of(request.cache()),
          .group = group,
          .variants = stream::ClientProgram::cache_variants(request.dataset_size()),
          .visited_samples = request.dataset_size(),
          .disk_variant = request.dataset_size(),
          .own_sources = request.dataset_size()};
}

/// A Render of collated programs, whose rows run side by side.
class CollatedRender {
 public:
  CollatedRender(proto::Render request, cache::Cache& cache, const std::string& group,
                 SampleRequests::SharedMemory memory)
      : request_(std::move(request)),
        sources_(cache, policy_for(request_, group)),
        programs_(stream::checked_programs(request_.collated().programs(), sources_)),
        collator_(request_.collated().collation(), programs_, false),
        memory_(std::move(memory)) {
    for (const ArrayLayout& array : collator_.layout()) {
      to_proto(array, *reply.mutable_fetched()->add_arrays());
    }
  }

  int rows() const { return static_cast<int>(programs_.size()); }
  /// Once all rows have run.
  const SampleRequests::SharedMemory& memory() const { return memory_; }

  void run(int row) {
    const auto began = std::chrono::steady_clock::now();
    bool has_failed = false;
    try {
      std::uint8_t* batch = room();
      collator_.write(programs_[row].render(programs_[row].load()), row, batch);
    } catch (const std::exception&) {
      has_failed = true;
    }
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - began;
    const std::lock_guard lock(mutex_);
    proto::Fetched& fetched = *reply.mutable_fetched();
    if (has_failed) fetched.add_failed(row);
    fetched.set_worker_seconds(fetched.worker_seconds() + spent.count());
  }

  /// Guarded by mutex_ while rows run.
  proto::DaemonMessage reply;

 private:
  std::uint8_t* room() {
    const std::size_t size_bytes = extent_bytes(collator_.layout());
    const std::lock_guard lock(mutex_);
    if (!memory_ || memory_->ring->size_bytes() < size_bytes) {
      memory_ = std::make_shared<stream::Ring>(1, size_bytes + size_bytes / 4, 0)->take_slot();
    }
    return memory_->data;
  }

  proto::Render request_;
  cache::SourceCache sources_;
  std::vector<stream::ClientProgram> programs_;
  stream::Collator collator_;
  std::mutex mutex_;
  SampleRequests::SharedMemory memory_;
};

}  // namespace

void SampleRequests::run_rows(int rows, std::function<void(int)> run,
                              const std::shared_ptr<proto::DaemonMessage>& reply,
                              const Answer& answer) const {
  const auto done = [&loop = loop_, reply, answer] {
    loop.post([reply, answer] { answer(*reply); });
  };
  workers_.submit(workers_.new_queue(0), {rows, std::move(run), done});
}

void SampleRequests::answer_with(std::function<void(proto::Fetched&)> make,
                                 const Answer& answer) const {
  const auto reply = std::make_shared<proto::DaemonMessage>();
  const auto run = [reply, make = std::move(make)](int /*row*/) {
    try {
      make(*reply->mutable_fetched());
    } catch (...) {
      *reply->mutable_failure() = to_failure(std::current_exception());
    }
  };
  run_rows(1, run, reply, answer);
}

void SampleRequests::fetch(const Pipeline& pipeline, std::int64_t sample,
                           const Answer& answer) const {
  check_samples(pipeline->dataset(), sample, 1);
  const auto make = [pipeline, sample](proto::Fetched& out) {
    stream::RowInputs inputs = pipeline->load(sample);
    write_one_row(*pipeline->writer(),
                  pipeline->render(sample, inputs, pipeline->random_at(0, sample)), out);
  };
  answer_with(make, answer);
}

void SampleRequests::render(proto::Render request, const std::string& group,
                            const Answer& answer) const {
  const auto make = [&cache = cache_, group,
                     held =
                         std::make_shared<proto::Render>(std::move(request))](proto::Fetched& out) {
    const cache::SourceCache sources(cache, policy_for(*held, group));
    const stream::ClientProgram program(held->program(), sources);
    proto::Pipeline spec;
    *spec.mutable_finish() = held->finish();
    const stream::BatchWriter writer(spec, program.contents());
    write_one_row(writer, program.render(program.load()), out);
  };
  answer_with(make, answer);
}

void SampleRequests::render_collated(
    proto::Render request, const std::string& group, SharedMemory memory,
    std::function<void(proto::DaemonMessage&, const SharedMemory&)> answer) const {
  const auto job =
      std::make_shared<CollatedRender>(std::move(request), cache_, group, std::move(memory));
  const auto done = [&loop = loop_, job, answer = std::move(answer)] {
    loop.post([job, answer] { answer(job->reply, job->memory()); });
  };
  workers_.submit(workers_.new_queue(0), {job->rows(), [job](int row) { job->run(row); }, done});
}

void SampleRequests::inspect(const Pipeline& pipeline, std::int64_t first, int count,
                             const Answer& answer) const {
  check_samples(pipeline->dataset(), first, count);
  const auto reply = std::make_shared<proto::DaemonMessage>();
  auto* const results = reply->mutable_inspected()->mutable_samples();
  for (int i = 0; i < count; ++i) results->Add();
  const auto loads = std::make_shared<stream::Prefetcher::Batch>(
      stream::Prefetcher(read_ahead_, pipeline->dataset().name())
          .start({.count = count, .load = [pipeline, first](int row, cache::Loaded* /*lent*/) {
                    return pipeline->load(first + row);
                  }}));
  const auto inspect_one = [=](int row) {
    proto::Inspected::Sample& result = *results->Mutable(row);
    try {
      const std::int64_t sample = first + row;
      stream::RowInputs inputs = loads->take(row);
      const Shape& raw = inputs.record.raw_image.shape;
      const Bytes file = inputs.files.empty() ? Bytes() : inputs.files.front().bytes;
      result.set_size_bytes(std::ssize(file) + raw.pixels() * raw.channels);
      result.set_format(inputs.files.empty() ? "raw" : codec::format_of(file));
      stream::SamplePipeline::Inspection inspection;
      const stream::Rendered rendered =
          pipeline->render(sample, inputs, pipeline->random_at(0, sample), &inspection);
      if (!rendered.pictures.empty()) set_size(rendered.shapes().front(), result.mutable_output());
      set_size(inspection.decoded, result.mutable_size());
      result.mutable_mask_classes()->Add(inspection.mask_classes.begin(),
                                         inspection.mask_classes.end());
      result.mutable_traps()->Add(rendered.traps.begin(), rendered.traps.end());
    } catch (...) {
      *result.mutable_failure() = to_failure(std::current_exception());
    }
  };
  run_rows(count, inspect_one, reply, answer);
}

}  // namespace stoker::service
