#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "stoker/error.h"

namespace stoker {

template <class Kind, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

inline std::string errno_text(int code = errno) { return std::generic_category().message(code); }

/// Passes on the result of a system call, or throws ServiceError if it is negative.
template <class Result>
Result checked(Result result, const char* action) {
  if (result < 0) fail<ServiceError>("cannot {}: {}", action, errno_text());
  return result;
}

}  // namespace stoker
