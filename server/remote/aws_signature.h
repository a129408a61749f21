#pragma once
// libcurl can sign too. But before 7.86 it leaves out the session token and the port, and from 8.14
// to 8.18 it takes a plus in a query for a space, which breaks the second page of a listing.

#include <ctime>

#include "server/remote/transfer.h"

namespace stoker::remote {

/// The headers that sign a GET for S3, in version 4. The URL's path and query must be encoded
/// already, and the query sorted.
std::vector<std::string> signing_headers(const std::string& url, const AwsKeys& keys,
                                         std::time_t now);

}  // namespace stoker::remote
