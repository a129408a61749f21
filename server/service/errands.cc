#include "server/service/errands.h"

#include <numeric>

#include "common/fail.h"
#include "common/failure.h"
#include "server/codec/decode.h"

namespace stoker {
namespace {

constexpr int kMaxInspected = 1 << 16;

void check_range(const Dataset& dataset, std::int64_t first, int count) {
  if (first < 0 || count < 1 || count > kMaxInspected || first > dataset.size() - count) {
    fail<ConfigError>("there are no {} sample(s) from {} on among {}", count, first,
                      dataset.size());
  }
}

void run_rows(Workshop& workshop, int rows, std::function<void(int)> run,
              const std::shared_ptr<proto::DaemonMessage>& reply, const Answer& answer) {
  const auto done = [&loop = workshop.loop, reply, answer] {
    loop.post([reply, answer] { answer(*reply); });
  };
  workshop.workers.submit(workshop.workers.new_lane(0), {rows, std::move(run), done});
}

}  // namespace

void fetch_sample(Workshop& workshop, const std::shared_ptr<const SamplePipeline>& pipeline,
                  std::int64_t sample, const Answer& answer) {
  check_range(pipeline->dataset(), sample, 1);
  const auto reply = std::make_shared<proto::DaemonMessage>();
  const auto render = [reply, pipeline, sample](int) {
    try {
      Loaded loaded = pipeline->load(sample);
      const Rendered rendered = pipeline->render(sample, loaded, 0, sample);
      const auto layout = pipeline->writer().layout(rendered.shapes(), 1);
      proto::Fetched& fetched = *reply->mutable_fetched();
      if (pipeline->dataset().schema().has_captions) fetched.add_captions(rendered.caption);
      for (const ArrayLayout& array : layout) to_proto(array, *fetched.add_arrays());
      fetched.mutable_data()->resize(extent_bytes(layout));
      pipeline->writer().write(rendered, {}, layout, 0,
                               reinterpret_cast<std::uint8_t*>(fetched.mutable_data()->data()));
    } catch (...) {
      *reply->mutable_failure() = to_failure(std::current_exception());
    }
  };
  run_rows(workshop, 1, render, reply, answer);
}

void inspect_samples(Workshop& workshop, const std::shared_ptr<const SamplePipeline>& pipeline,
                     std::int64_t first, int count, const Answer& answer) {
  check_range(pipeline->dataset(), first, count);
  const auto reply = std::make_shared<proto::DaemonMessage>();
  auto* const results = reply->mutable_inspected()->mutable_samples();
  for (int i = 0; i < count; ++i) results->Add();
  const auto loads = workshop.read_ahead.new_group(
      count, [pipeline, first](int index) { return pipeline->load(first + index); },
      workshop.read_ahead.new_budget(pipeline->dataset()));
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  workshop.read_ahead.queue(loads, all);

  const auto inspect = [=, &read_ahead = workshop.read_ahead](int index) {
    proto::Inspected::Sample& result = *results->Mutable(index);
    const auto set_size = [](const Shape& shape, proto::Size* size) {
      size->set_width(shape.width);
      size->set_height(shape.height);
    };
    try {
      const std::int64_t sample = first + index;
      Loaded loaded = read_ahead.take(*loads, index);
      const Shape& raw = loaded.record.raw_image.shape;
      result.set_size_bytes(std::ssize(loaded.bytes) + raw.pixels() * raw.channels);
      result.set_format(pipeline->dataset().schema().has_files() ? format_of(loaded.bytes) : "raw");
      Shape original;
      const Shapes shapes = pipeline->render(sample, loaded, 0, sample, &original).shapes();
      if (!shapes.empty()) set_size(shapes.front(), result.mutable_output());
      set_size(original, result.mutable_size());
    } catch (...) {
      *result.mutable_failure() = to_failure(std::current_exception());
    }
  };
  run_rows(workshop, count, inspect, reply, answer);
}

}  // namespace stoker
