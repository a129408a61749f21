#include "server/cluster/borrower.h"

#include <gmock/gmock.h>

#include "tests/support/memory_storage.h"
#include "tests/support/running_loop.h"

namespace stoker::cluster {
namespace {

/// The one owner answers at once, with this node's own files unless the test changes the answer.
class BorrowerTest : public testing::Test {
 protected:
  struct Answer {
    proto::PeerReply reply;
    /// Of each file. Empty for none.
    std::string content = "same";
    bool is_same_file = true;
    bool is_silent = false;
    std::int64_t modified_nanoseconds = 0;
    bool is_trusted = false;
  };

  BorrowerTest() { files_.write(kPath, "same"); }
  ~BorrowerTest() override { loop_.stop(); }

  std::shared_ptr<Borrower> borrower(Borrower::Options options = {}) {
    options.request.set_with_files(true);
    return std::make_shared<Borrower>(
        Borrower::Peers{loop_.loop, 1, std::bind_front(&BorrowerTest::ask, this), timeouts_,
                        counters_},
        options);
  }

  /// What each of so many loans gives.
  std::vector<std::string> borrow(Borrower& borrower, int count = 1) {
    const auto loans = loop_.call([&] {
      std::vector<std::shared_ptr<Borrower::Loan>> wanted(count);
      for (auto& loan : wanted) loan = borrower.want(source_, [this] { ++denials_; });
      return wanted;
    });
    std::vector<std::string> contents;
    for (const auto& loan : loans) {
      const cache::Loaded loaded = borrower.collect(*loan);
      contents.emplace_back(loaded.holder ? text_of(loaded.bytes) : "");
    }
    return contents;
  }

  static constexpr const char* kPath = "/memory/a.jpg";
  storage::Source source_{kPath};
  Answer answer_;
  std::vector<int> request_sizes_;
  int requests_with_dataset_ = 0;
  std::atomic<unsigned> last_max_age_ = 0;
  std::atomic<int> denials_ = 0;
  MemoryStorage files_;
  PeerTimeouts timeouts_{1};
  system::Counters counters_;
  RunningLoop loop_;

 private:
  void ask(int /*peer*/, const proto::PeerRequest& request, const Cluster::OnReply& on_reply) {
    const int count = request_sizes_.emplace_back(request.borrow().sources_size());
    requests_with_dataset_ += request.borrow().has_dataset() ? 1 : 0;
    last_max_age_ = request.borrow().max_age_ticks();
    if (answer_.is_silent) return;
    const auto content = std::make_shared<std::string>(answer_.content);
    proto::PeerReply reply = answer_.reply;
    reply.set_host("owner");
    std::vector<Attachment> files;
    for (int i = 0; i < count && !reply.has_failure(); ++i) {
      auto& lent = *reply.mutable_lent()->add_samples();
      lent.set_is_attached(!content->empty());
      lent.set_is_trusted(answer_.is_trusted);
      lent.set_file_bytes(std::ssize(*content));
      lent.set_modified_nanoseconds(answer_.modified_nanoseconds);
      lent.set_version(answer_.is_same_file ? own_version_ : 99);
      if (!content->empty()) files.push_back({content, bytes_of(*content)});
    }
    loop_.loop.post([=]() mutable { on_reply(reply, files); });
  }

  /// Of the first file that is written, as a source has it.
  storage::Version own_version_ = 3;
};

using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST_F(BorrowerTest, AsksInBurstsAndLeavesASharedFileSystemAlone) {
  EXPECT_THAT(borrow(*borrower(), 2000), Each("same"));
  loop_.stop();
  EXPECT_LE(request_sizes_.size(), 45U);
  EXPECT_LE(std::ranges::max(request_sizes_), 64);
  EXPECT_EQ(files_.stats, 1);
  EXPECT_EQ(files_.opens + denials_, 0);
}

TEST_F(BorrowerTest, WhatTheOwnerDoesNotCacheIsLeftToStorageAndAskedForAgain) {
  const auto stream = borrower();
  answer_.content = "";
  EXPECT_THAT(borrow(*stream, 5), Each(""));
  EXPECT_EQ(denials_, 5);
  answer_.content = "same";
  EXPECT_THAT(borrow(*stream), Each("same"));
}

TEST_F(BorrowerTest, ASilentOwnerCostsOneWait) {
  answer_.is_silent = true;
  EXPECT_THAT(borrow(*borrower(), 100), Each(""));
  EXPECT_EQ(denials_, 100);
  EXPECT_GT(counters_.late_loans, 0);
  loop_.stop();
  EXPECT_LE(request_sizes_.size(), 2U);
}

TEST_F(BorrowerTest, AnotherListingIsAnErrorUnlessTheDaemonsHaveJustRestarted) {
  answer_.reply.set_has_other_version(true);
  EXPECT_THAT([&] { borrow(*borrower({.is_sharded = true})); },
              ThrowsMessage<ConfigError>(HasSubstr("sees other data than owner")));
  EXPECT_THAT(borrow(*borrower({.is_sharded = true, .is_restored = true})), Each("same"));
}

TEST_F(BorrowerTest, ACopyOfTheFileIsComparedAtFirst) {
  answer_.is_same_file = false;
  EXPECT_THAT(borrow(*borrower(), 100), Each("same"));
  EXPECT_EQ(files_.opens, 32);
}

TEST_F(BorrowerTest, AnOwnerMayTrustAFileOnlyWhereVersionsAreTheSameOnBothNodes) {
  const Borrower::Options options{.max_age = [] { return cache::Ticks(500); }};
  borrow(*borrower(options), 1000);
  EXPECT_EQ(last_max_age_, 500U);
  answer_.is_same_file = false;
  const auto stream = borrower(options);
  borrow(*stream, 1000);
  EXPECT_EQ(last_max_age_, 0U);
  answer_ = {.content = "past", .is_same_file = false, .is_trusted = true};
  EXPECT_THAT(borrow(*stream, 5), Each(""));
}

TEST_F(BorrowerTest, AnotherFileOfTheSameNameIsNeverTaken) {
  answer_ = {.content = "else", .is_same_file = false};
  EXPECT_THAT(borrow(*borrower(), 100), Each(""));
  EXPECT_THAT([&] { borrow(*borrower({.is_own_copy = true})); },
              ThrowsMessage<ConfigError>(HasSubstr("their copies of /memory/a.jpg differ")));
}

TEST_F(BorrowerTest, ANodeClonedFromTheSameDiskIsStillCompared) {
  const auto stream = borrower({.is_own_copy = true});
  EXPECT_THAT(borrow(*stream), Each("same"));
  answer_ = {.content = "updated", .is_same_file = false};
  EXPECT_THAT([&] { borrow(*stream); }, ThrowsMessage<ConfigError>(HasSubstr("their copies")));
}

TEST_F(BorrowerTest, AShardThatTheOwnerHasReplacedIsComparedAgain) {
  source_ = storage::Source::range_of(std::make_shared<storage::LargeFile>(kPath), {0, 4});
  const auto stream = borrower();
  answer_.is_same_file = false;
  EXPECT_THAT(borrow(*stream, 50), Each("same"));
  answer_ = {.content = "mesa", .is_same_file = false, .modified_nanoseconds = 1};
  EXPECT_THAT(borrow(*stream, 5), Each(""));
}

TEST_F(BorrowerTest, AnOwnerWithAnotherListingIsToldOfItOnceAndAllItsCopiesAreCompared) {
  Borrower::Options options;
  options.request.mutable_dataset()->mutable_image_folder()->set_root("/memory");
  const auto stream = borrower(options);
  answer_.is_same_file = false;
  answer_.reply.set_has_other_version(true);
  borrow(*stream);
  EXPECT_THAT(borrow(*stream, 99), Each("same"));
  loop_.stop();
  EXPECT_EQ(requests_with_dataset_, 1);
  EXPECT_EQ(files_.opens, 100);
}

}  // namespace
}  // namespace stoker::cluster
