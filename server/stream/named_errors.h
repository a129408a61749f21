#pragma once

#include "common/fail.h"
#include "server/system/memory_claim.h"

namespace stoker::stream {

/// The stages below give an error's cause. This adds the name of the sample.
template <class Name, class Action>
auto with_named_errors(const Name& name, const Action& action) {
  try {
    return action();
  } catch (const SampleError& error) {
    fail<SampleError>("cannot read {}: {}", name(), error.what());
  } catch (const system::OutOfMemory& error) {
    fail<SampleError>("cannot read {}: {}", name(), error.what());
  } catch (const ConfigError& error) {
    fail<ConfigError>("cannot transform {}: {}", name(), error.what());
  }
}

}  // namespace stoker::stream
