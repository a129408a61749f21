#include "server/stream/batch_planner.h"

#include <gmock/gmock.h>

#include "server/dataset/file_list.h"
#include "tests/support/memory_storage.h"
#include "tests/support/messages.h"
#include "tests/support/running_loop.h"

namespace stoker::stream {
namespace {

using testing::ElementsAre;

/// Over five files of one pixel.
class BatchPlannerTest : public testing::Test {
 protected:
  BatchPlannerTest() {
    proto::Listing listing;
    listing.set_root("/memory");
    for (const char name : std::string("01234")) {
      listing.mutable_paths()->append({name, '\0'});
      files_.write(std::string("/memory/") + name, "P2 1 1 255 7");
    }
    dataset_ = std::make_shared<dataset::FileList>("five", listing);
  }

  std::shared_ptr<BatchPlanner> planner(const std::string& pipeline, const std::string& seek) {
    const auto samples = std::make_shared<SamplePipeline>(
        parsed<proto::Pipeline>("version: 1 cache: CACHE_NONE " + pipeline), dataset_, cache_, 0,
        1);
    auto made = std::make_shared<BatchPlanner>(loop_.loop, samples, Prefetcher(read_ahead_, "five"),
                                               parsed<proto::Seek>(seek), replicas_, rendered_);
    made->on_progress = [] {};
    return made;
  }

  /// Such as "0: 2 3", for the epoch and the samples. Rows that are not valid have a star.
  std::string next(BatchPlanner& planner) {
    std::optional<BatchSource::Next> batch;
    if (!eventually([&] { return (batch = loop_.call([&] { return planner.next(); })); }))
      return "";
    std::string text = std::to_string(batch->plan->cursor().epoch) + ":";
    for (int index = 0; index < batch->plan->rows(); ++index) {
      const Row row = batch->plan->row(index);
      text += " " + (row.error ? "error" : std::to_string(row.sample) + (row.valid ? "" : "*"));
    }
    return text;
  }

  std::vector<std::string> next(const std::shared_ptr<BatchPlanner>& planner, int batches) {
    std::vector<std::string> texts(batches);
    for (std::string& text : texts) text = next(*planner);
    return texts;
  }

  MemoryStorage files_;
  std::shared_ptr<const dataset::Dataset> dataset_;
  cache::Cache cache_{0, [] { return 0; }};
  ReadAhead read_ahead_;
  ReplicaGroup::Registry replicas_;
  std::atomic<std::int64_t> rendered_ = 0;
  RunningLoop loop_;
};

constexpr const char* kWhole = "share { world_size: 1 batch_size: 2 } ";

TEST_F(BatchPlannerTest, GoesOnFromThePositionIntoTheNextEpochs) {
  EXPECT_THAT(next(planner(kWhole, "epoch: 3 consumed: 2"), 4),
              ElementsAre("3: 2 3", "3: 4", "4: 0 1", "4: 2 3"));
}

TEST_F(BatchPlannerTest, PadsARanksLastBatch) {
  EXPECT_THAT(next(planner("share { rank: 1 world_size: 2 batch_size: 2 }", ""), 2),
              ElementsAre("0: 1 3", "0: 0*"));
}

TEST_F(BatchPlannerTest, StopsAtTheEndOfASamplersIndices) {
  const auto sent = planner(std::string(kWhole) + "order { kind: SENT }",
                            "sampled { samples: [4, 4, 1, 0] batch_ends: [3, 4] }");
  EXPECT_THAT(next(sent, 2), ElementsAre("0: 4 4 1", "0: 0"));
  EXPECT_FALSE(loop_.call([&] { return sent->next(); }));
}

TEST_F(BatchPlannerTest, RefusesAPlaceWithoutABatch) {
  EXPECT_THROW(planner(kWhole, "consumed: 5"), ConfigError);
  EXPECT_THROW(planner(kWhole, "epoch: -1"), ConfigError);
  EXPECT_THROW(planner(std::string(kWhole) + "order { kind: SENT }", "sampled { samples: 5 }"),
               ConfigError);
}

TEST_F(BatchPlannerTest, ASampleThatStorageRefusesFailsOrHasAStandIn) {
  files_.on_open = [](const std::string& path) {
    if (path == "/memory/1") throw SampleError("Input/output error");
  };
  EXPECT_EQ(next(*planner(kWhole, "")), "0: 0 error");
  EXPECT_EQ(next(*planner(std::string(kWhole) + "skip_damaged: true", "")), "0: 0 2*");
}

TEST_F(BatchPlannerTest, ReplicasRenderEachRowOnce) {
  const std::string replica = std::string(kWhole) + "replicas: 2 prefetch_factor: 2";
  const std::array both{planner(replica, ""), planner(replica, "")};
  EXPECT_EQ(next(both[0], 2), next(both[1], 2));
  EXPECT_EQ(rendered_, 4);
}

}  // namespace
}  // namespace stoker::stream
