#include "server/storage/storage.h"

#include <dlfcn.h>

#include "common/environment.h"
#include "common/fail.h"
#include "server/storage/call_timer.h"

namespace stoker::storage {
namespace {

/// The newest is first. Never destroyed, since a thread that is stuck in storage may outlive
/// main().
std::vector<const Mount*>& mounts() {
  static auto* const all = new std::vector<const Mount*>;
  return *all;
}

}  // namespace

Mount::Mount(std::string prefix, const Storage& storage)
    : prefix_(std::move(prefix)), storage_(storage) {
  mounts().insert(mounts().begin(), this);
}

Mount::~Mount() { std::erase(mounts(), this); }

const Storage& storage_for(const std::string& location) {
  for (const Mount* mount : mounts()) {
    if (location.starts_with(mount->prefix_)) return mount->storage_;
  }
  return local_files();
}

void mount_module() {
  const auto path = env_text("STOKER_STORAGE_MODULE");
  if (!path) return;
  void* module = dlopen(path->c_str(), RTLD_NOW);
  void* entry = module != nullptr ? dlsym(module, "stoker_wrap_storage") : nullptr;
  if (entry == nullptr) fail<ConfigError>("STOKER_STORAGE_MODULE does not load: {}", dlerror());
  new Mount("", *reinterpret_cast<decltype(&stoker_wrap_storage)>(entry)(local_files()));
}

Status status_of(const std::string& location) {
  const CallTimer timer(location);
  return storage_for(location).status(location);
}

Folder list(const std::string& location) {
  const CallTimer timer(location);
  return storage_for(location).list(location);
}

}  // namespace stoker::storage
