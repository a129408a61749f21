#pragma once

// How the library waits, warns and names its process. Python replaces these, to release the GIL,
// answer Ctrl-C, use its own warnings and name the script.

#include <cerrno>
#include <chrono>
#include <functional>
#include <string>

#include "stoker/options.h"

namespace stoker {

namespace proto {
class ListingProgress;
}

struct Hooks {
  /// Runs a call that blocks briefly. May throw, to give up the wait.
  std::function<void(const std::function<void()>&)> block;
  std::function<void(const std::string&)> warn;
  /// What the status calls this process.
  std::function<std::string()> program = [] { return program_invocation_short_name; };
  /// If set, it hears how far the listing of a dataset has come, and null when that has ended.
  std::function<void(const proto::ListingProgress*)> show_listing = nullptr;
};

Hooks& hooks();

/// Blocks for at most the time given, and tells whether the wait is over.
using Attempt = std::function<bool(std::chrono::milliseconds)>;

/// False once the limit has passed. Time for which this process was suspended does not count.
bool wait_for(Seconds limit, const Attempt& attempt);
/// The same, for a condition that can only be asked.
bool poll_for(Seconds limit, const std::function<bool()>& condition);

struct Timeouts {
  Seconds connect{60};
  Seconds listing{1800};
  Seconds batch{300};

  /// One limit for all: the given one, else STOKER_TIMEOUT. With neither, the defaults.
  static Timeouts from(std::optional<Seconds> timeout);
};

}  // namespace stoker
