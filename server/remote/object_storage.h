#pragma once

#include <array>
#include <map>
#include <mutex>

#include "server/remote/client.h"
#include "server/storage/storage.h"

namespace stoker::remote {

/// Files that are read with GET. An open one is pinned to its ETag, or else to its size and time.
/// Only a file that is missing beside others that are there gives a SampleError.
class ObjectStorage : public storage::Storage {
 public:
  storage::Status status(const std::string& url) const override;
  std::unique_ptr<storage::File> open(const std::string& url) const override;
  std::optional<storage::Status> read_whole(const std::string& url,
                                            const Room& room) const override;

 protected:
  /// With its address and its authorization.
  virtual Request request_for(const std::string& url) const = 0;
  /// Takes a new region or new credentials from a refusal. True if the request is worth repeating.
  virtual bool learn_from(const std::string& /*url*/, const Request& /*request*/,
                          const Response& /*refusal*/) const {
    return false;
  }
  /// What the server has said, and the remedy.
  virtual std::string explain(const std::string& url, const Response& refusal) const = 0;
  /// Tells apart the servers that one URL may stand for.
  virtual std::string server_name() const { return ""; }

  /// As Client::fetch(), but repeats a refused request if learn_from() says so.
  Response fetch(Client::Call call) const;
  /// Throws SampleError for what is missing, and otherwise AccessError.
  [[noreturn]] void fail_with(const std::string& url, const Response& refusal) const;

 private:
  class Object;

  /// Asks for the first byte, since a HEAD tells neither of ranges nor why it is refused.
  Response probe(const std::string& url, Shortcut* shortcut = nullptr) const;
  Response download(const std::string& url, std::size_t max_bytes) const;
  storage::Status status_in(const std::string& url, const Response& response) const;
  void note_present(const std::string& url) const;
  /// Throws ServiceError if files that were there before are missing too.
  void rule_out_outage(const std::string& url) const;

  mutable Client client_;
  mutable std::mutex mutex_;
  /// By origin, some of the files that were seen lately. Guarded by mutex_.
  mutable std::map<std::string, std::array<std::string, 8>> present_;
};

/// Mounts the storages for http://, https:// and s3:// for good. See storage::Mount for when.
void mount_all();

/// These two are never destroyed.
const storage::Storage& http_storage();
const storage::Storage& s3_storage();

}  // namespace stoker::remote
