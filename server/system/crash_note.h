#pragma once

#include <string>

namespace stoker::system {

/// While this lives, a crash of its thread names the file in the log.
class CrashNote {
 public:
  /// Call once, before any library sets handlers of its own.
  static void install();

  explicit CrashNote(std::string path);
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;
  ~CrashNote();

 private:
  std::string path_;
};

}  // namespace stoker::system
