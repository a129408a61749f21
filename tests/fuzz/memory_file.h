#pragma once

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>

#include "common/descriptor.h"
#include "server/image/image.h"

namespace stoker {

/// Gives an input a path.
class MemoryFile {
 public:
  explicit MemoryFile(Bytes content) : file_(memfd_create("input", 0)) {
    if (write(file_.get(), content.data(), content.size()) != std::ssize(content)) std::abort();
  }
  std::string path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

 private:
  Descriptor file_;
};

}  // namespace stoker
