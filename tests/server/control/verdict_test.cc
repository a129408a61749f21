#include "server/control/verdict.h"

#include <gmock/gmock.h>

#include "server/stream/gauges.h"

namespace stoker::control {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

/// Four trainers for 100 s, while eight cores decode.
proto::Status node_that_waits(double share, int rank = 0) {
  proto::Status node;
  node.set_host("node" + std::to_string(rank));
  node.set_rank(rank);
  node.set_threads(8);
  node.set_usable_cpus(8);
  proto::Totals& totals = *node.mutable_flow()->mutable_totals();
  totals.set_trainer_wait_seconds(400 * share);
  totals.set_trainer_step_seconds(400 * (1 - share));
  totals.set_active_seconds(100);
  totals.set_cpu_seconds(800);
  totals.set_blamed_on_decoding(400 * share);
  return node;
}

proto::Verdict verdict_on(const std::vector<double>& shares) {
  proto::JobStatus job;
  for (const double share : shares) {
    const int rank = job.daemons_size();
    *job.add_daemons() = node_that_waits(share, rank);
  }
  return judge_job(job.daemons(), Period::kRecent);
}

TEST(Verdict, TheCoresThatAreMissingFollowFromTheWait) {
  EXPECT_EQ(verdict_on({0.04}).cause(), "trainer");
  EXPECT_EQ(verdict_on({0.25}).more_cores(), 3);
  EXPECT_EQ(verdict_on({0.5}).more_cores(), 8);
  EXPECT_EQ(verdict_on({0.75}).more_cores(), 24);
  EXPECT_THAT(verdict_on({1}).finding(), HasSubstr("well over"));
}

TEST(Verdict, ANodeIsSlowOnlyIfTheOthersAreNot) {
  EXPECT_THAT(verdict_on({0.01, 0.4, 0.02}).finding(), HasSubstr("holds the job up: node1"));
  EXPECT_EQ(verdict_on({0.01, 0.4}).cause(), "slow_node");
  EXPECT_EQ(verdict_on({0.35, 0.4, 0.5}).cause(), "decoding");
  EXPECT_EQ(verdict_on({0.001, 0.03}).cause(), "trainer");
}

TEST(Verdict, ValidationOnOneNodeDoesNotMakeThatSlow) {
  proto::JobStatus job;
  for (int rank = 0; rank < 4; ++rank) *job.add_daemons() = node_that_waits(0.01, rank);
  *job.mutable_daemons(0)->mutable_flow()->mutable_recent() = node_that_waits(0.6).flow().totals();
  EXPECT_EQ(judge_job(job.daemons(), Period::kRecent).cause(), "decoding");
}

TEST(Verdict, TheAdviceOnTheCacheFitsTheLoader) {
  proto::Status node = node_that_waits(0.5);
  node.mutable_cache()->set_capacity_bytes(100);
  proto::StreamStatus& stream = *node.add_streams();
  const auto remedy = [&] { return judge_node(node, Period::kWholeRun).remedy(); };
  stream.set_cache("none");
  EXPECT_THAT(remedy(), HasSubstr("set cache=\"auto\""));
  stream.set_cache("auto");
  EXPECT_THAT(remedy(), HasSubstr("still filling"));
  stream.set_epoch(5);
  EXPECT_EQ(remedy(), "Ask for more cores (srun's --cpus-per-task).");
  node.mutable_cache()->set_file_bytes(100);
  EXPECT_THAT(remedy(), HasSubstr("--cache-size"));
  node.mutable_flow()->mutable_recent()->set_pixel_hits(1);
  EXPECT_EQ(remedy(), "Ask for more cores (srun's --cpus-per-task).");
}

TEST(Verdict, TheAdviceOnPythonWorkersFollowsFromTheirTime) {
  proto::Status node = node_that_waits(0.5);
  proto::Totals& totals = *node.mutable_flow()->mutable_totals();
  totals.clear_blamed_on_decoding();
  totals.set_blamed_on_python(200);
  totals.set_python_worker_seconds(300);
  const auto remedy = [&] { return judge_node(node, Period::kWholeRun).remedy(); };
  totals.set_python_busy_seconds(100);
  EXPECT_THAT(remedy(), HasSubstr("persistent_workers"));
  totals.set_python_queued_seconds(40);
  EXPECT_THAT(remedy(), HasSubstr("more cores"));
  totals.clear_python_queued_seconds();
  totals.set_python_busy_seconds(290);
  EXPECT_THAT(remedy(), HasSubstr("Raise num_workers, to about 6"));
  totals.set_python_queued_seconds(100);
  EXPECT_THAT(remedy(), HasSubstr("more cores"));
  totals.set_python_asleep_seconds(180);
  EXPECT_THAT(remedy(), HasSubstr("needs no more cores"));
}

/// Eight ranks and 32 workers, second by second.
class Training {
 public:
  void go_on(int seconds, int ranks_that_wait, double wait, double decoding, double storage) {
    for (int second = 0; second < seconds; ++second) {
      now_ += 1s;
      for (int rank = 0; rank < 8; ++rank) {
        proto::Totals spent;
        spent.set_trainer_wait_seconds(rank < ranks_that_wait ? wait : 0);
        spent.set_trainer_step_seconds(1 - spent.trainer_wait_seconds());
        gauges_.note_trainer(rank, spent, 0, now_);
      }
      proto::Totals cost;
      cost.set_worker_seconds(32 * (decoding + storage));
      cost.set_storage_wait_seconds(32 * storage);
      gauges_.note_batch(cost, now_);
    }
  }

  std::string finding(Period period) const {
    proto::Status node;
    *node.mutable_flow() = gauges_.flow(now_);
    return judge_node(node, period).finding();
  }

 private:
  stream::NodeGauges gauges_{32};
  system::RollingCounters::Clock::time_point now_ =
      system::RollingCounters::Clock::time_point() + 1000h;
};

TEST(Verdict, OneRankThatWaitsIsNotLostAmongThoseThatWaitForIt) {
  Training run;
  run.go_on(30, 1, 0.3, 1, 0);
  EXPECT_THAT(run.finding(Period::kRecent), HasSubstr("trainers wait 30%"));
}

TEST(Verdict, ASlowFirstEpochIsNotBlamedOnTheLaterOnes) {
  Training run;
  run.go_on(30, 8, 0.67, 0.2, 0.8);
  run.go_on(90, 0, 0, 0.6, 0);
  EXPECT_THAT(run.finding(Period::kRecent), HasSubstr("The trainer is"));
  EXPECT_THAT(run.finding(Period::kWholeRun), HasSubstr("Storage is"));
}

TEST(Verdict, IdleWorkersAreNotTooFew) {
  Training run;
  run.go_on(30, 8, 0.3, 0.1, 0);
  EXPECT_THAT(run.finding(Period::kRecent), HasSubstr("mostly idle"));
}

TEST(RollingCounters, RatesAreOfTheLastTenSeconds) {
  const auto start = system::RollingCounters::Clock::time_point() + 1000h;
  system::RollingCounters ledger;
  proto::Totals batch;
  for (int second = 0; second < 60; ++second) {
    batch.set_samples(second < 30 ? 100 : 500);
    ledger.add(batch, start + second * 1s);
  }
  EXPECT_EQ(ledger.flow(start + 59500ms).samples_per_second(), 500);
  EXPECT_EQ(ledger.flow(start + 64500ms).samples_per_second(), 250);
  EXPECT_EQ(ledger.flow(start + 70s).samples_per_second(), 0);
  EXPECT_EQ(ledger.flow(start + 70s).totals().samples(), 18000);
}

}  // namespace
}  // namespace stoker::control
