#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/descriptor.h"

namespace stoker {

struct Pipe {
  Pipe();

  Descriptor read_end;
  Descriptor write_end;
};

/// A program that this process has started, with no signal blocked. It outlives the object.
class Child {
 public:
  struct Setup {
    /// Its standard input, output and error; negative for this process's own.
    int input = -1;
    int output = -1;
    int error = -1;
    /// In a process group of its own, it does not get the terminal's Ctrl-C.
    bool is_apart = false;
  };

  /// Looks for the first word on PATH. Throws std::system_error.
  Child(std::vector<std::string> words, const Setup& setup);

  /// As a shell gives it: 128 more than the number of a signal that ended it. Does not wait.
  std::optional<int> exit_code();
  /// Such as "exited with code 1". Once there is an exit code.
  std::string fate() const;
  void signal(int number);

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
};

/// All that a brief program writes. Nothing if it does not start, fails, or takes over a minute.
std::optional<std::string> output_of(const std::vector<std::string>& words);

}  // namespace stoker
