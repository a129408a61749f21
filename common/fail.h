#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "stoker/error.h"

namespace stoker {

/// A message may quote a value of any length. Its start names the operation, and its end the
/// remedy, so the middle goes.
inline std::string shortened(std::string message) {
  constexpr std::size_t kMaxBytes = 1500;
  if (message.size() <= kMaxBytes) return message;
  // Not within a character of UTF-8.
  const auto boundary = [&](std::size_t at) {
    for (int i = 0; i < 3 && (message[at] & 0xc0) == 0x80; ++i) --at;
    return at;
  };
  const std::size_t begin = boundary(kMaxBytes / 2);
  return message.replace(begin, boundary(message.size() - kMaxBytes / 3) - begin, " [...] ");
}

template <class Kind, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(shortened(fmt::format(format, std::forward<Args>(args)...)));
}

inline constexpr const char* kThreadLimitRemedy =
    "raise `ulimit -u` or the job's limit of tasks, or use fewer threads";

inline std::string errno_text(int code = errno) { return std::generic_category().message(code); }

/// Passes on the result of a system call, or throws ServiceError if it is negative.
template <class Result>
Result checked(Result result, const char* action) {
  if (result < 0) fail<ServiceError>("cannot {}: {}", action, errno_text());
  return result;
}

}  // namespace stoker
