#include <gtest/gtest.h>

#include "server/dataset/saved_listing.h"
#include "tests/support/scratch.h"

namespace stoker::dataset {
namespace {

namespace fs = std::filesystem;

/// Its cache folder has the files of version 1.
class SavedListing : public testing::Test {
 protected:
  SavedListing() {
    fs::create_directories(scratch_.path() / "stoker");
    fs::copy(fs::path(STOKER_FORMATS) / "listings-1", scratch_.path() / "stoker/listings");
    setenv("XDG_CACHE_HOME", scratch_.path().c_str(), 1);
  }

  Scratch scratch_;
};

TEST_F(SavedListing, AFoldersStillReads) {
  const Tree tree = load_listing("/data/train");
  ASSERT_EQ(tree.size(), 2U);
  EXPECT_EQ(tree[1]->name(), "dog");
  EXPECT_EQ(tree[1]->paths(), std::string("dog/b.jpg\0", 10));
  EXPECT_EQ(tree[1]->folders(0).stamp(), 23U);
}

TEST_F(SavedListing, AnIndexOfShardsStillReads) {
  const auto scans = load_shard_scans("/data/a.tar as  and cls");
  ASSERT_EQ(scans.size(), 1U);
  EXPECT_EQ(scans[0].names(), std::string("a.jpg\0", 6));
  EXPECT_EQ(scans[0].labels(), std::string("7\0", 2));
  EXPECT_EQ(scans[0].extents(1), 300);
}

}  // namespace
}  // namespace stoker::dataset
