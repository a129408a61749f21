#include "server/remote/s3_documents.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace stoker::remote {
namespace {

TEST(S3Documents, TakeWhatXmlAllowsAroundTheKeys) {
  const auto page = read_listing_page(R"(<?xml version="1.0" encoding="UTF-8"?>
    <!-- <Contents><Key>no</Key></Contents> -->
    <ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><Prefix />
      <Contents><Key>a &amp; b</Key><Owner id='1'/></Contents >
      <Contents><Key><![CDATA[<c>]]></Key></Contents>
    </ListBucketResult>)");
  ASSERT_TRUE(page);
  EXPECT_THAT(page->keys, testing::ElementsAre("a & b", "<c>"));
}

TEST(S3Documents, AreRefusedIfDeepHoweverThatIsWritten) {
  for (const char* level : {"<a>", R"(<a x="/>">)", "<a><!-- </a> -->", R"(<b><a x="/></a>">)",
                            "<a><![CDATA[</a>]]>", "<a><? </a> ?>"}) {
    std::string xml = "<ListBucketResult>";
    for (int i = 0; i < 200'000; ++i) xml += level;
    EXPECT_FALSE(read_listing_page(xml)) << level;
  }
}

}  // namespace
}  // namespace stoker::remote
