#pragma once

#include "common/fail.h"
#include "server/system/storage_timer.h"

namespace stoker {

/// Throws errno as a SampleError, or as a ServiceError if the file is not to blame.
[[noreturn]] inline void fail_to_read() {
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
    fail<ServiceError>("stokerd cannot open more files: {}", errno_text());
  }
  throw SampleError(errno_text());
}

/// While a dataset is being opened, a file that cannot be read is the configuration's fault.
template <class Action>
auto opening(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const SampleError& error) {
    fail<ConfigError>("cannot read {}: {}", path, error.what());
  }
}

}  // namespace stoker
