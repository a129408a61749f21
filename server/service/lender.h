#pragma once

#include <map>
#include <memory>

#include "server/service/catalog.h"
#include "server/stream/workshop.h"

namespace stoker {

/// Answers other daemons' requests for the files and seek indexes that this one owns. For the event
/// loop only.
class Lender {
 public:
  Lender(Workshop& workshop, Catalog& catalog) : workshop_(workshop), catalog_(catalog) {}

  void answer(Cluster::Asker asker, const proto::PeerRequest::Borrow& request);
  /// Lets the cache know which datasets nobody has asked for of late.
  void tidy();

 private:
  struct Stock {
    std::shared_ptr<const SampleSource> source;
    Patience::Time last_use;
  };

  void lend(Cluster::Asker asker, const Catalog::Store& store,
            const proto::PeerRequest::Borrow& request);

  Workshop& workshop_;
  Catalog& catalog_;
  std::map<const SampleStore*, Stock> stocks_;
};

}  // namespace stoker
