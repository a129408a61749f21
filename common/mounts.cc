#include "common/mounts.h"

#include <sys/stat.h>

#include <optional>

#include "common/fail.h"

namespace stoker {
namespace {

std::uint64_t combine(std::uint64_t first, std::uint64_t second) {
  return first * 0x9e3779b97f4a7c15 + second;
}

std::optional<proto::PathCheck> path_check_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  proto::PathCheck check;
  check.set_path(path);
  check.set_identity(combine(status.st_dev, status.st_ino));
  check.set_likeness(
      combine(combine(status.st_size, status.st_mtim.tv_sec), status.st_mtim.tv_nsec));
  return check;
}

std::uint64_t identity_at(const char* path) {
  return path_check_of(path).value_or(proto::PathCheck()).identity();
}

}  // namespace

std::uint64_t own_mounts() { return combine(identity_at("/proc/self/ns/mnt"), identity_at("/")); }

void add_path_check(const std::string& path, proto::Describe& request) {
  if (const auto check = path_check_of(path)) *request.add_sightings() = *check;
}

void check_paths(const proto::Describe& request, proto::Description& description) {
  constexpr const char* kRemedy =
      "the two have different mounts, as when one runs in a container; mount the data at the path "
      "that it has outside, or start stokerd within the container";
  for (const proto::PathCheck& seen : request.sightings()) {
    const auto own = path_check_of(seen.path());
    if (!own) {
      fail<ConfigError>("the trainer sees {}, and the daemon does not ({}): {}", seen.path(),
                        errno_text(), kRemedy);
    }
    // One image that is mounted twice has two devices.
    if (own->identity() != seen.identity() && own->likeness() != seen.likeness()) {
      description.add_warnings(fmt::format("the daemon reads another {} than the trainer sees: {}",
                                           seen.path(), kRemedy));
    }
  }
}

}  // namespace stoker
