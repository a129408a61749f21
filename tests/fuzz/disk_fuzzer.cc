// An input is a segment of the disk cache: a byte with the number of keys, those, and the records.
// Whatever it holds, the cache must go on to keep new records, and give them back as they were.

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "server/cache/disk_cache.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stoker;
  using namespace stoker::cache;
  namespace fs = std::filesystem;
  if (size == 0) return -1;
  const std::string input(data + 1, data + size);
  const std::size_t keys_bytes = std::min(input.size(), data[0] * sizeof(DiskSegment::Entry));

  const DiskOptions options{fs::absolute("segments"), 1 << 24};
  const fs::path folder = DiskFolder::path_for(options);
  fs::remove_all(folder);
  fs::create_directories(folder);
  chmod(folder.c_str(), 0700);
  // The cache adds to a segment that has its dataset's name.
  const std::string dataset = "data";
  const Bytes content(data, size);
  {
    DiskCache first(options, 1 << 20);
    if (!first.put(first.open(dataset, 0), 0, 1, {}, {})) std::abort();
  }
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.path().extension() == ".keys")
      std::ofstream(file.path()) << input.substr(0, keys_bytes);
    if (file.path().extension() == ".data") std::ofstream(file.path()) << input.substr(keys_bytes);
  }

  DiskCache cache(options, 1 << 20);
  for (std::size_t at = 0; at + sizeof(std::uint64_t) <= keys_bytes;
       at += sizeof(DiskSegment::Entry)) {
    std::uint64_t key = 0;
    input.copy(reinterpret_cast<char*>(&key), sizeof key, at);
    if (const auto record = cache.read(key); record && record->key != key) std::abort();
  }
  constexpr std::uint64_t kKey = 1;
  if (!cache.put(cache.open(dataset, 0), kKey, 2, {}, content)) std::abort();
  const auto record = cache.read(kKey);
  if (!record || !std::ranges::equal(record->bytes(), content)) std::abort();
  return 0;
}
