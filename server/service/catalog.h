#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/cache/sample_store.h"
#include "server/service/opener.h"
#include "stoker/error.h"

namespace stoker {

class ChangedDataset : public ConfigError {
 public:
  using ConfigError::ConfigError;
};

/// Only a trainer has the dataset or that version of it, and none has sent it.
class MissingContent : public ConfigError {
 public:
  using ConfigError::ConfigError;
};

/// Opens datasets, once for all their streams. For the event loop only.
class Catalog {
 public:
  using Store = std::shared_ptr<SampleStore>;
  using Callback = std::function<void(const Store&, const std::exception_ptr&)>;

  Catalog(EventLoop& loop, Cluster& cluster, Counters& counters)
      : loop_(loop), cluster_(cluster), opener_(cluster, counters) {}

  /// With a fingerprint, gives that version of the dataset if it is still open or still the
  /// current one, and otherwise a ChangedDataset.
  void open(const proto::Dataset& spec, std::uint64_t fingerprint, const Callback& callback);
  /// The same for a trainer, who may bring the content or a snapshot, or get a MissingContent.
  void open(proto::Describe request, const Callback& callback);

  void answer(Cluster::Asker asker, const proto::PeerRequest::List& request);
  void answer(Cluster::Asker asker, const proto::PeerRequest::Scan& request);

 private:
  using Waiter = std::function<void(const Store&, const Opened&, const std::exception_ptr&)>;

  struct Entry {
    proto::Dataset spec;
    /// The newest is last.
    std::vector<std::weak_ptr<SampleStore>> versions;
    /// Those that the refresh under way will answer, and those that came after it began.
    std::vector<Waiter> waiting;
    std::vector<Waiter> waiting_for_next;
    /// The last version that was read here, which knows how to tell whether it is current.
    std::weak_ptr<const Dataset> last_read;
  };

  /// `make` runs on a thread of its own.
  void receive(const proto::Dataset& spec, std::function<Opened()> make, const Callback& callback);
  void await_refresh(const proto::Dataset& spec, Waiter waiter);
  void refresh(Entry& entry);
  void finish(Entry& entry, const Opened& opened, const std::exception_ptr& error);
  Store admit(Entry& entry, const Opened& opened);
  void reply_from_thread(Cluster::Asker asker, std::function<proto::PeerReply()> make);
  /// The newest with that fingerprint, or with any if there is none.
  static Store find_version(const Entry& entry, std::optional<std::uint64_t> fingerprint);

  EventLoop& loop_;
  Cluster& cluster_;
  Opener opener_;
  std::map<std::string, Entry> entries_;
  /// Keeps the last few datasets open while no stream uses them.
  std::deque<std::pair<Store, std::shared_ptr<const Dataset>>> recent_;
};

}  // namespace stoker
