#include "client/src/staging/host_stager.h"

#include "client/src/connection/host_program.h"
#include "client/src/staging/host_memory.h"

namespace stoker {
namespace {

/// Users keep labels for a whole epoch, and these must not hold a slot each.
bool is_worth_a_lease(const ArrayLayout& array, const std::vector<ArrayLayout>& all) {
  constexpr std::size_t kSmallBytes = 65536;
  const bool is_image = array.shape.size() == 4;
  return array.size_bytes() >= std::max(kSmallBytes, is_image ? 0 : extent_bytes(all) / 4);
}

}  // namespace

StagedBatch HostStager::hand_over(Delivery& delivery, const Consumer& /*consumer*/,
                                  std::optional<int> /*next_rows*/) {
  std::erase_if(loans_, [](const auto& loan) { return loan.expired(); });
  const bool may_lend = std::ssize(loans_) + 1 < setup_.slots;
  std::uint8_t* slot = delivery.lease->data();
  std::shared_ptr<void> loan;
  bool ran_short = false;
  StagedBatch staged;
  for (const ArrayLayout& layout : delivery.arrays) {
    auto& arrays = staged.batch.arrays;
    if (!is_worth_a_lease(layout, delivery.arrays)) {
      arrays.push_back(copy_array(layout, slot, allocate(layout.size_bytes())));
    } else if (!may_lend) {
      ran_short = true;
      // Allocating may block too, and calls of hooks().block must not nest.
      const std::shared_ptr<void> memory = allocate(layout.size_bytes());
      hooks().block([&] { arrays.push_back(copy_array(layout, slot, memory)); });
    } else {
      if (!loan) {
        delivery.lease->expose();
        loans_.emplace_back(loan = lend(delivery.lease));
      }
      arrays.push_back(make_array(layout, {loan, slot + layout.offset_bytes}));
    }
  }
  if (ran_short) setup_.report->update([](Stats& stats) { ++stats.host_copies; });
  return staged;
}

std::shared_ptr<void> HostStager::allocate(std::size_t size_bytes) {
  return allocate_host(size_bytes);
}

}  // namespace stoker
