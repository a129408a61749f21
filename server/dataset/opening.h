#pragma once

#include <string>

#include "common/fail.h"
#include "server/storage/storage.h"

namespace stoker::dataset {

/// While a dataset is being opened, a file that cannot be read is the configuration's fault.
template <class Action>
auto opening(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const SampleError& error) {
    fail<ConfigError>("cannot read {}: {}", path, error.what());
  } catch (const storage::AccessError& error) {
    throw ConfigError(error.what());
  }
}

}  // namespace stoker::dataset
