#pragma once

#include "client/src/staging/stager.h"

namespace stoker {

/// Lends the trainer the slot itself, but never the last one, so the daemon can always go on.
class HostStager : public Stager {
 public:
  explicit HostStager(Setup setup) : setup_(std::move(setup)) {}

  StagedBatch hand_over(Delivery& delivery, const Consumer& consumer,
                        std::optional<int> next_rows) override;

 protected:
  const Setup& setup() const { return setup_; }
  virtual std::shared_ptr<void> allocate(std::size_t size_bytes);
  /// What the user's arrays keep alive in place of the lease.
  virtual std::shared_ptr<void> lend(std::shared_ptr<Lease> lease) { return lease; }

 private:
  Setup setup_;
  std::vector<std::weak_ptr<void>> loans_;
};

}  // namespace stoker
