#include "common/control_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>

#include "common/environment.h"
#include "common/fail.h"
#include "common/json.h"
#include "common/versions.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

fs::path control_folder() { return user_cache_folder() / "control" / host_name(); }

std::optional<proto::ControlAddress> read_address(const fs::path& path) {
  std::ifstream file(path);
  proto::ControlAddress address;
  if (path.extension() != ".json" ||
      !from_json({std::istreambuf_iterator<char>(file), {}}, address) ||
      address.version() > kStatusVersion) {
    return std::nullopt;
  }
  return address;
}

bool is_stale(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file && flock(file.get(), LOCK_SH | LOCK_NB) == 0;
}

}  // namespace

ControlFile::ControlFile(const proto::ControlAddress& address) {
  const fs::path folder = control_folder();
  fs::create_directories(folder);
  fs::permissions(folder, fs::perms::owner_all);
  live_control_addresses();

  // The file takes its listed name only once it is whole and locked.
  std::string draft = folder / "XXXXXX";
  lock_ = Descriptor(checked(mkostemp(draft.data(), O_CLOEXEC), "create the control file"));
  flock(lock_.get(), LOCK_EX);
  const std::string json = to_json(address);
  path_ = draft + ".json";
  if (write(lock_.get(), json.data(), json.size()) != std::ssize(json) ||
      rename(draft.c_str(), path_.c_str()) != 0) {
    const std::string cause = errno_text();
    unlink(draft.c_str());
    fail<ServiceError>("cannot write {}: {}", path_.string(), cause);
  }
}

ControlFile::~ControlFile() { unlink(path_.c_str()); }

void ControlFile::touch() const { futimens(lock_.get(), nullptr); }

std::vector<proto::ControlAddress> live_control_addresses() {
  std::vector<proto::ControlAddress> addresses;
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(control_folder(), ignored)) {
    if (path.extension() == ".json" && is_stale(path)) {
      fs::remove(path, ignored);
    } else if (auto address = read_address(path)) {
      addresses.push_back(std::move(*address));
    }
  }
  std::ranges::sort(addresses, {}, [](const auto& address) {
    return std::pair(address.service(), address.rank());
  });
  return addresses;
}

std::vector<proto::ControlAddress> remote_control_addresses() {
  std::multimap<fs::file_time_type, proto::ControlAddress, std::greater<>> by_age;
  std::error_code ignored;
  for (const fs::path& folder : fs::directory_iterator(control_folder().parent_path(), ignored)) {
    if (folder == control_folder()) continue;
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
      const auto touched = entry.last_write_time(ignored);
      if (touched < fs::file_time_type::clock::now() - 3 * ControlFile::kTouchEvery) continue;
      if (auto address = read_address(entry.path())) by_age.emplace(touched, std::move(*address));
    }
  }
  std::vector<proto::ControlAddress> addresses;
  addresses.reserve(by_age.size());
  for (auto& [time, address] : by_age) addresses.push_back(std::move(address));
  return addresses;
}

}  // namespace stoker
