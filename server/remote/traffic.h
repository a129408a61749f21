#pragma once
// What this process has asked of HTTP servers and object stores. Thread-safe.

#include "server/remote/transfer.h"

namespace stoker::proto {
class RemoteStatus;
}

namespace stoker::remote {

void note_response(const Response& response);
/// A request has failed, and is made again after that time, which includes its own.
void note_retry(Seconds lost, const std::string& cause);

/// False if there has been no request.
bool report_traffic(proto::RemoteStatus& status);

}  // namespace stoker::remote
