#include "client/src/host_stager.h"

#include "client/src/host_memory.h"
#include "client/src/host_program.h"

namespace stoker {
namespace {

/// Users keep labels for a whole epoch, and these must not hold a slot each.
bool is_worth_a_lease(const ArrayLayout& array, const std::vector<ArrayLayout>& all) {
  constexpr std::size_t kSmallBytes = 65536;
  const bool is_image = array.shape.size() == 4;
  return array.size_bytes() >= std::max(kSmallBytes, is_image ? 0 : extent_bytes(all) / 4);
}

}  // namespace

Handed HostStager::hand_over(Delivery& delivery, const Consumer& /*consumer*/, int /*next_rows*/) {
  std::erase_if(loans_, [](const auto& loan) { return loan.expired(); });
  const bool may_lend = std::ssize(loans_) + 1 < setup_.slots;
  std::uint8_t* slot = delivery.lease->data();
  std::shared_ptr<void> loan;
  bool ran_short = false;
  Handed handed;
  for (const ArrayLayout& layout : delivery.arrays) {
    auto& arrays = handed.batch.arrays;
    if (!is_worth_a_lease(layout, delivery.arrays)) {
      arrays.push_back(copy_array(layout, slot, allocate(layout.size_bytes())));
    } else if (!may_lend) {
      ran_short = true;
      // Allocating may block too, and those calls must not nest.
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
  return handed;
}

std::shared_ptr<void> HostStager::allocate(std::size_t size_bytes) {
  return allocate_host(size_bytes);
}

}  // namespace stoker
