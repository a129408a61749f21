#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/service/opener.h"
#include "stoker/error.h"

namespace stoker::service {

class ChangedDataset : public ConfigError {
 public:
  using ConfigError::ConfigError;
};

/// Only a trainer has the dataset or that version of it, and none has sent it.
class MissingContent : public ConfigError {
 public:
  using ConfigError::ConfigError;
};

/// One version of a dataset, shared by all its streams.
struct OpenDataset {
  std::shared_ptr<const dataset::Dataset> dataset;
  /// This node reads other files than the leader does, as from a local disk.
  bool is_own_copy = false;
  /// From a trainer's snapshot, which the other daemons' trainers may not have brought yet.
  bool is_restored = false;
  /// Null if the dataset has none.
  std::shared_ptr<const proto::Snapshot> snapshot;
};

/// Opens datasets, once for all their streams. For the event loop only.
class Catalog {
 public:
  using Opened = std::shared_ptr<OpenDataset>;
  using Callback = std::function<void(const Opened&, const std::exception_ptr&)>;

  Catalog(system::EventLoop& loop, cluster::Cluster& cluster, cache::Cache& cache,
          system::Counters& counters)
      : loop_(loop), cluster_(cluster), opener_(cluster, cache, counters) {}

  /// With a fingerprint, gives that version of the dataset if it is still open or still the
  /// current one, and otherwise a ChangedDataset.
  void open(const proto::Dataset& spec, std::uint64_t fingerprint, const Callback& callback);
  /// The same for a trainer, who may bring the content or a snapshot, or get a MissingContent.
  void open(proto::Describe request, const Callback& callback);
  /// Of the latest opening of that dataset.
  std::shared_ptr<const dataset::Progress> progress_of(const proto::Dataset& spec) {
    return entries_[spec.SerializeAsString()].progress;
  }

  void answer(cluster::Cluster::RequestId asker, const proto::PeerRequest::List& request);
  /// As Opener::scan().
  void scan(cluster::Cluster::RequestId asker, const proto::PeerRequest& request);

 private:
  using Waiter = std::function<void(const Opened&, const Listed&, const std::exception_ptr&)>;

  struct Entry {
    proto::Dataset spec;
    /// The newest is last.
    std::vector<std::weak_ptr<OpenDataset>> versions;
    /// Those that the refresh under way will answer, and those that came after it began.
    std::vector<Waiter> waiting;
    std::vector<Waiter> waiting_for_next;
    /// The last version that was read here, which knows how to tell whether it is current.
    std::weak_ptr<const dataset::Dataset> last_read;
    /// The callbacks of all trainers that have sent the content which is being assembled.
    std::vector<Callback> senders;
    std::shared_ptr<dataset::Progress> progress = std::make_shared<dataset::Progress>();
  };

  void assemble(const std::shared_ptr<proto::Describe>& request, const Callback& callback);
  /// `make` runs on a thread of its own.
  void receive(const proto::Dataset& spec, std::function<Listed()> make, const Callback& callback);
  void await_refresh(const proto::Dataset& spec, Waiter waiter);
  void refresh(Entry& entry);
  void finish(Entry& entry, const Listed& listed, const std::exception_ptr& error);
  Opened admit(Entry& entry, const Listed& listed);
  void reply_from_thread(cluster::Cluster::RequestId asker, std::function<proto::PeerReply()> make);
  /// The newest with that fingerprint, or with any if there is none.
  static Opened find_version(const Entry& entry, std::optional<std::uint64_t> fingerprint);

  system::EventLoop& loop_;
  cluster::Cluster& cluster_;
  Opener opener_;
  std::map<std::string, Entry> entries_;
  /// Keeps the last few datasets open while no stream uses them.
  std::deque<std::pair<Opened, std::shared_ptr<const dataset::Dataset>>> recent_;
};

}  // namespace stoker::service
